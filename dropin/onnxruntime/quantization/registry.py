"""For each kind of quantisation, the operators that it can handle."""

IntegerOpsRegistry: dict[str, type] = {}
QLinearOpsRegistry: dict[str, type] = {}
QDQRegistry: dict[str, type] = {}
