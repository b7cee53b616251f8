# The drop-in is installed in two forms: in the native tree, and as the files of the wheel frit-onnxruntime.

# Installs both libraries into `destination`, from where libfrit's folder is at `core`. A copy of libonnxruntime looks
# for the module in `home`, which may name the install's own variables.
function(frit_install_dropin destination core home)
  install(PROGRAMS $<TARGET_FILE:frit_dropin> $<TARGET_FILE:frit_dropin_module> DESTINATION ${destination} ${ARGN})
  install(CODE "
    set(folder \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${destination}\")
    file(RPATH_SET FILE \"\${folder}/libonnxruntime.so.1\" NEW_RPATH \"${home}\")
    file(RPATH_SET FILE \"\${folder}/libfrit_dropin.so\" NEW_RPATH [[$ORIGIN/${core}:$ORIGIN/${core}/frit]])
    execute_process(COMMAND [[${Python3_EXECUTABLE}]] -B [[${PROJECT_SOURCE_DIR}/cmake/older_runtime.py]]
      \"\${folder}/libfrit_dropin.so\" COMMAND_ERROR_IS_FATAL ANY)" ${ARGN})
endfunction()
set_target_properties(frit_dropin_module PROPERTIES BUILD_RPATH ${folder}${room})

# Neither the loader nor the linker searches this folder unless it is told to. The archive cannot know where it will
# be unpacked, and takes that to be /opt/frit.
set(native lib/frit-onnxruntime)
install(CODE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
  if(prefix MATCHES /_CPack_Packages/)
    set(prefix /opt/frit)
  endif()]] COMPONENT dropin)
frit_install_dropin(${native} .. "\${prefix}/${native}" COMPONENT dropin)
install(FILES ${folder}/libonnxruntime.so ${old_names} DESTINATION ${native} COMPONENT dropin)

if(NOT FRIT_PYTHON)
  return()
endif()

# tools/dev/wheels.py packs these. frit_onnxruntime/__init__.py says why the package lies where it does.
set(wheel COMPONENT dropin_wheel EXCLUDE_FROM_ALL)
set(capi frit_onnxruntime/onnxruntime/capi)
install(DIRECTORY frit_onnxruntime DESTINATION . ${wheel} PATTERN __pycache__ EXCLUDE)
install(FILES frit_onnxruntime.pth DESTINATION . ${wheel})
install(DIRECTORY onnxruntime ${folder}/onnxruntime.dist-info DESTINATION frit_onnxruntime ${wheel}
  REGEX "__pycache__$|\\.in$" EXCLUDE)
install(FILES ${package}/capi/build_and_package_info.py DESTINATION ${capi} ${wheel})
frit_install_dropin(${capi} ../../../frit/lib $ORIGIN ${wheel})
install(CODE "file(COPY_FILE \"\${folder}/libonnxruntime.so.1\" \"\${folder}/libonnxruntime.so.${FRIT_ORT_VERSION}\")"
  ${wheel})

configure_file(METADATA.in wheel/METADATA @ONLY)
file(CONFIGURE OUTPUT wheel/WHEEL CONTENT
  "Wheel-Version: 1.0\nGenerator: cmake\nRoot-Is-Purelib: false\nTag: py3-none-linux_@CMAKE_SYSTEM_PROCESSOR@\n" @ONLY)
set(information frit_onnxruntime-${PROJECT_VERSION}.dist-info)
install(FILES ${folder}/wheel/METADATA ${folder}/wheel/WHEEL DESTINATION ${information} ${wheel})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${information}/licenses ${wheel})
