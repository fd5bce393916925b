# For checking deploy/helm. `./dev lint` and the chart's test install it.
name: penstock-helm
channels:
  - conda-forge
dependencies:
  - kubernetes-helm >=4,<5
  - go-yq >=4,<5
