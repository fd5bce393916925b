# One library per folder of src/, and one test program per matching folder of tests/.

# Every target reuses one precompiled header, so all must compile with the same definitions.
add_library(penstock_common INTERFACE)
target_link_libraries(penstock_common INTERFACE Arrow::arrow_shared fmt::fmt)
file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/empty.cpp" CONTENT "")
add_library(penstock_pch OBJECT "${CMAKE_BINARY_DIR}/empty.cpp")
target_link_libraries(penstock_pch PRIVATE penstock_common)
# Named without its folder, so that checkouts in different places share ccache's results.
target_include_directories(penstock_common INTERFACE "${CMAKE_CURRENT_LIST_DIR}")
target_precompile_headers(penstock_pch PRIVATE <precompiled.h>)

# A folder's files are compiled as one, since most of the time goes into the templates that they all
# use. So a name that is local to a file must be unique in its folder.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # So that checkouts in different places share ccache's results.
  set_target_properties(${target} PROPERTIES UNITY_BUILD_RELOCATABLE ON)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

function(penstock_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES;TEST_LIBRARIES")
  list(TRANSFORM arg_USES PREPEND penstock_)

  # A layer's include folder holds only a link to its own sources, so including a layer that it
  # does not use fails to compile.
  set(include_folder "${CMAKE_BINARY_DIR}/include/${name}")
  file(MAKE_DIRECTORY "${include_folder}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src/${name}" "${include_folder}/${name}" SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "src/${name}/*.cpp")
  add_library(penstock_${name} STATIC ${sources})
  compile_by_folder(penstock_${name} ${sources})
  target_include_directories(penstock_${name} PUBLIC "${include_folder}")
  target_link_libraries(penstock_${name} PUBLIC penstock_common ${arg_USES} ${arg_LIBRARIES})
  target_precompile_headers(penstock_${name} REUSE_FROM penstock_pch)

  file(GLOB_RECURSE tests CONFIGURE_DEPENDS "tests/${name}/*.cpp")
  if(tests)
    add_executable(${name}_tests ${tests})
    compile_by_folder(${name}_tests ${tests})
    set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    target_include_directories(${name}_tests PRIVATE "${PROJECT_SOURCE_DIR}/tests")
    target_compile_definitions(${name}_tests PRIVATE PENSTOCK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    # Test bodies gain nothing from optimisation, and compile twice as fast without it.
    target_compile_options(${name}_tests PRIVATE -O0)
    target_link_libraries(${name}_tests PRIVATE penstock_${name} ${arg_TEST_LIBRARIES}
                          GTest::gmock_main rapidcheck)
    target_precompile_headers(${name}_tests REUSE_FROM penstock_test_pch)
    add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1)
  endif()
endfunction()

add_library(penstock_test_pch OBJECT "${CMAKE_BINARY_DIR}/empty.cpp")
target_link_libraries(penstock_test_pch PRIVATE penstock_common GTest::gmock_main rapidcheck)
target_compile_options(penstock_test_pch PRIVATE -O0)
target_precompile_headers(penstock_test_pch PRIVATE <precompiled.h> <gmock/gmock.h> <gtest/gtest.h>
                          <rapidcheck.h>)
