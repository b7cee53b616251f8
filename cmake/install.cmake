# A tree that works wherever it is put: bin/, include/, lib/, and in lib/frit/ the libraries that a system may lack.

if(NOT FRIT_BUILD_DEPENDENCIES)
  set(dependency_set RUNTIME_DEPENDENCY_SET frit_dependencies)
endif()

# Installs a target that finds libfrit and the bundled libraries from its own place, and otherwise only in ARGN.
function(frit_install target folder)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL OBJECT_LIBRARY) # A module that is linked in.
    return()
  endif()
  if(WIN32) # DLLs lie beside the programs.
    install(TARGETS ${target} EXPORT ${target}_targets LIBRARY DESTINATION bin INCLUDES DESTINATION include)
    return()
  endif()
  string(JOIN : rpath $ORIGIN/../lib $ORIGIN/../lib/frit ${ARGN})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${rpath})
  install(TARGETS ${target} EXPORT ${target}_targets ${dependency_set} DESTINATION ${folder} INCLUDES DESTINATION include)
  # CMake leaves the entries that the toolchain added, which point into the build's environment.
  install(CODE "file(RPATH_SET FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/$<TARGET_FILE_NAME:${target}>\"
    NEW_RPATH [[${rpath}]])")
endfunction()

frit_install(frit lib)
frit_install(frit_regex lib)
frit_install(frit_cli bin)
if(TARGET frit_ort)
  frit_install(frit_ort lib)
endif()
if(TARGET frit_plugins)
  frit_install(frit_plugins lib)
endif()
if(TARGET frit_cuda)
  frit_install(frit_cuda lib)
  frit_install(frit_cuda_device lib ${CUDAToolkit_LIBRARY_DIR})
endif()
if(dependency_set)
  install(${dependency_set} DESTINATION lib/frit PRE_EXCLUDE_REGEXES "^libcu" "^libnv" POST_EXCLUDE_REGEXES "^/(usr/)?lib")
endif()
if(WIN32)
  install(FILES ${PROJECT_BINARY_DIR}/lib/frit.def DESTINATION lib)
else()
  install(CODE "
    list(TRANSFORM CMAKE_INSTALL_MANIFEST_FILES PREPEND \"\$ENV{DESTDIR}\" OUTPUT_VARIABLE files)
    execute_process(COMMAND [[${Python3_EXECUTABLE}]] -B [[${CMAKE_CURRENT_LIST_DIR}/older_runtime.py]] \${files}
      COMMAND_ERROR_IS_FATAL ANY)")
endif()
install(DIRECTORY include/frit DESTINATION include)
install(FILES LICENSE DESTINATION share/doc/frit)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(frit-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/frit.pc.in frit.pc @ONLY)
install(EXPORT frit_targets FILE frit-config.cmake NAMESPACE frit:: DESTINATION lib/cmake/frit)
install(FILES ${PROJECT_BINARY_DIR}/frit-config-version.cmake DESTINATION lib/cmake/frit)
install(FILES ${PROJECT_BINARY_DIR}/frit.pc DESTINATION lib/pkgconfig)

set(CPACK_GENERATOR TGZ)
set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
if(WIN32)
  set(CPACK_GENERATOR ZIP)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SYSTEM_NAME windows-x64)
endif()
include(CPack)
