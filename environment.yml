# The development environment that ./dev creates.
name: frit
channels:
  - conda-forge
  - nodefaults
dependencies:
  # GCC 12 and glibc 2.28, so that libfrit loads on older systems and nvcc accepts the compiler.
  - gxx=12.4
  - sysroot_linux-64=2.28
  # For an Arm host, and elsewhere for the check that the sources compile for one.
  - sysroot_linux-aarch64=2.28
  - libstdcxx-devel_linux-aarch64<15
  - cmake=4.4
  - ninja=1.*
  - ccache=4.14
  - libabseil=20260526
  - libprotobuf=7.35
  - libhwy=1.4
  - eigen=5.0
  - dlpack=1.3
  - xxhash=0.8
  - re2=2025.11
  - onnxruntime-cpp=1.24.2=*cpu  # Its header, and its library for the test that runs against both.
  - cli11=2.*
  - nlohmann_json=3.*
  - zlib=1.*
  - gtest=1.18
  - libonnx=1.22
  - clang-format=22.1
  - clang-tools=22.1
  - clang-22=22.1  # clang-tidy needs its headers.
  - python=3.12
  - nanobind=2.12
  - wheel
  - pip
  - pip:
      - onnx==1.22.0
      - numpy==2.5.5
      - av==19.1.0
      - huggingface_hub==2.8.0
      - jinja2==3.1.6
      - llguidance==1.9.1
      - openai==3.76.1
      - starlette==1.11.2
      - tokenizers==0.23.3
      - uvicorn==0.58.0
      - ruff==0.17.8
      - mypy==2.5.0
      - scikit-build-core==1.2.1
      - auditwheel==6.8.2
      - twine==7.0.0
      - unearth==0.19.0
      - uv==0.14.0  # The wheels are tested with it as well as with pip.
