# The reference for the differential test. `./dev differential` installs it.
name: penstock-differential
channels:
  - conda-forge
dependencies:
  # differences.py describes this version.
  - datafusion >=44,<45
  - pyarrow >=20,<21
  - python >=3.12,<3.13
  - pytest >=8
