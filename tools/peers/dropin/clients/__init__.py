"""One module per client, with a function `cases(folder: Path) -> list[Case]`.

That function runs in the driver, where the real ONNX Runtime can be imported. It keeps what it downloads or exports in
`folder`, which is the client's own. A module imports its client only inside functions, so that start-up counts it.
"""
