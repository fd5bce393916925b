cmake_minimum_required(VERSION 3.28)
project(penstock VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")
set(PENSTOCK_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

add_compile_options(-Wall -Wextra -Wshadow -Wnon-virtual-dtor -Werror -Wno-missing-field-initializers)
# This one takes a source file that is compiled with its folder for a header.
add_compile_options(-Wno-subobject-linkage)
if(PENSTOCK_SANITIZE)
  add_compile_options(-Og -fsanitize=${PENSTOCK_SANITIZE} -fno-sanitize-recover=all)
  # Abseil's headers do not compile with GCC's null checks (ASan still catches a null dereference),
  # and without this definition they lay hash tables out differently from the installed library.
  add_compile_options(-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute
                      -DNDEBUG_SANITIZER)
  add_link_options(-fsanitize=${PENSTOCK_SANITIZE})
endif()

find_package(absl REQUIRED)
find_package(Arrow REQUIRED)
find_package(ArrowCompute REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)
find_package(GTest REQUIRED)
find_package(httplib REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Parquet REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(re2 REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
find_library(GMP_LIBRARY gmp REQUIRED)
find_library(ICU_LIBRARY icuuc REQUIRED)
find_library(QUICKJS_LIBRARY quickjs PATH_SUFFIXES quickjs REQUIRED)
find_library(RDKAFKA_LIBRARY rdkafka REQUIRED)
find_library(SQLITE_LIBRARY sqlite3 REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

include(cmake/layers.cmake)
include(cmake/npm_libraries.cmake)
enable_testing()

# Each folder may include only the folders that it USES, and what those use.
penstock_layer(base LIBRARIES ${ICU_LIBRARY} ${SQLITE_LIBRARY})
penstock_layer(config USES base LIBRARIES yaml-cpp::yaml-cpp)
penstock_layer(http USES base LIBRARIES CURL::libcurl httplib::httplib simdjson::simdjson)
penstock_layer(postgres USES base LIBRARIES PostgreSQL::PostgreSQL simdjson::simdjson)
penstock_layer(sql USES base LIBRARIES ArrowCompute::arrow_compute_shared re2::re2
               absl::flat_hash_set OpenSSL::Crypto simdjson::simdjson ${GMP_LIBRARY}
               ${UTF8PROC_LIBRARY} ${XXHASH_LIBRARY} TEST_LIBRARIES penstock_evm)
penstock_layer(evm USES http sql LIBRARIES simdjson::simdjson OpenSSL::Crypto)
penstock_layer(state USES config postgres LIBRARIES re2::re2 ${XXHASH_LIBRARY})
penstock_layer(lookup USES config postgres sql state LIBRARIES absl::flat_hash_map)
penstock_layer(connector USES config sql)
penstock_layer(formats USES config sql)
penstock_layer(avro USES formats http)
penstock_layer(kafka USES avro config LIBRARIES ${RDKAFKA_LIBRARY} simdjson::simdjson)
penstock_layer(s3 USES config http)
penstock_layer(webhook USES connector http)
penstock_layer(sources USES avro connector evm formats kafka lookup s3
               LIBRARIES Parquet::parquet_shared TEST_LIBRARIES penstock_engine)
penstock_layer(transforms USES connector formats webhook LIBRARIES ${QUICKJS_LIBRARY})
penstock_layer(sinks USES avro connector kafka postgres s3 state webhook
               LIBRARIES absl::flat_hash_map Parquet::parquet_shared
               TEST_LIBRARIES penstock_engine penstock_transforms)
penstock_layer(engine USES connector evm lookup TEST_LIBRARIES penstock_transforms)
penstock_layer(trial USES engine sources TEST_LIBRARIES penstock_sinks penstock_transforms)
penstock_layer(devnet USES evm)
penstock_layer(ops USES engine LIBRARIES prometheus-cpp::core spdlog::spdlog)
penstock_layer(cli USES sources transforms sinks trial devnet ops LIBRARIES CLI11::CLI11)

target_compile_options(penstock_ops PRIVATE "--embed-dir=${PENSTOCK_DAGRE_FOLDER}")
target_compile_options(penstock_transforms PRIVATE "--embed-dir=${PENSTOCK_SUCRASE_FOLDER}")
target_link_options(penstock_transforms INTERFACE LINKER:--wrap=localtime_r)

add_executable(penstock src/main.cpp)
target_link_libraries(penstock PRIVATE penstock_cli)
target_compile_definitions(penstock_cli PRIVATE PENSTOCK_VERSION="${PROJECT_VERSION}")

add_executable(kernels_bench EXCLUDE_FROM_ALL bench/kernels/kernels.cpp)
target_link_libraries(kernels_bench PRIVATE penstock_evm penstock_lookup)
target_precompile_headers(kernels_bench REUSE_FROM penstock_pch)
