# The peers of the filter benchmark, which installs them.
name: penstock-kernels
channels:
  - conda-forge
dependencies:
  - datafusion
  - pyarrow
  - python >=3.12,<3.13
  - python-duckdb
