# Everything that building, testing and linting need. `./dev` installs it.
name: penstock
channels:
  - conda-forge
dependencies:
  # Toolchain
  - cxx-compiler
  - gxx >=15,<16
  - cmake >=3.28
  - ninja
  - ccache
  - mold
  - patchelf
  # Libraries
  - libarrow >=25,<26
  - libarrow-compute >=25,<26
  - libparquet >=25,<26
  - libpq >=18,<19
  - libcurl >=8.10,<9
  - librdkafka >=2.10,<3
  - libabseil
  - fmt >=11,<13
  - gmp >=6,<7
  - icu >=75
  - libutf8proc >=2.9,<3
  - libsqlite >=3.45,<4
  - cli11 >=2.4,<3
  - cpp-httplib >=0.43
  - openssl >=3.2,<4
  - prometheus-cpp >=1.3,<2
  - quickjs >=2025.09
  - re2
  - simdjson >=4,<5
  - spdlog >=1.14,<2
  - xxhash >=0.8,<0.9
  - yaml-cpp >=0.8,<0.10
  # Tests, demo and benchmarks
  - postgresql >=18,<19
  - gtest >=1.15,<2
  - rapidcheck
  - python >=3.12,<3.14
  - pytest >=8
  - pytest-xdist >=3
  - psycopg >=3.2,<4
  - python-confluent-kafka >=2.10,<3
  - jsonschema >=4,<5
  - websockets >=15
  - fastavro >=1.12
  - python-duckdb >=1.4
  - minio-server
  - nodejs >=22,<23
  # Linters
  - clang-tools >=22,<23
  - clang-22  # the built-in headers that clang-tidy needs
  - shellcheck
  - ruff
  - mypy
