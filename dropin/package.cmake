# The Python package onnxruntime, beside the library. PYTHONPATH needs only this folder, as frit is linked into it.
set(package ${folder}/onnxruntime)
set(source_folder ${CMAKE_CURRENT_LIST_DIR}/onnxruntime)

# Links, so that an edit needs no build.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${source_folder} ${source_folder}/*.py)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH subfolder)
  file(MAKE_DIRECTORY ${package}/${subfolder})
  file(CREATE_LINK ${source_folder}/${source} ${package}/${source} SYMBOLIC)
endforeach()
configure_file(${source_folder}/capi/build_and_package_info.py.in ${package}/capi/build_and_package_info.py @ONLY)
file(CREATE_LINK ../python/frit ${folder}/frit SYMBOLIC)

# Programs look for the library under its soname, or under the name that it has in ONNX Runtime's wheel.
foreach(suffix 1 ${FRIT_ORT_VERSION})
  file(CREATE_LINK ../../libonnxruntime.so.1 ${package}/capi/libonnxruntime.so.${suffix} SYMBOLIC)
endforeach()

# Libraries ask importlib.metadata whether ONNX Runtime is installed.
file(CONFIGURE OUTPUT ${folder}/onnxruntime.dist-info/METADATA CONTENT
  "Metadata-Version: 2.1\nName: onnxruntime\nVersion: ${FRIT_ORT_VERSION}\nSummary: Frit, in place of ONNX Runtime\n")
file(CONFIGURE OUTPUT ${folder}/onnxruntime.dist-info/top_level.txt CONTENT "onnxruntime\n")
