file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX /tools/frit/system/)
add_executable(frit_cli ${sources} system/$<IF:$<PLATFORM_ID:Windows>,windows,posix>.cc)
target_link_options(frit_cli PRIVATE $<$<PLATFORM_ID:Windows>:-municode>)
set_target_properties(frit_cli PROPERTIES OUTPUT_NAME frit)
target_include_directories(frit_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(frit_cli PRIVATE frit frit_warnings CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
# The work happens in the library. Optimising the parser and the JSON templates would only triple the build time.
target_compile_options(frit_cli PRIVATE -O0)
