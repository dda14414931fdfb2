# conda env create -f environment.yml && conda activate gpu-replication-study && make
name: gpu-replication-study
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - jupyterlab
  - matplotlib-base
  - numba
  - numpy<2.5
  - pandas
  - papermill
  - make
  - pip
  # The study itself, and numba-cuda, whose conda package lags. With a CUDA 12 driver, use cu12.
  - pip:
      - --editable .[cu13,peers,dask,opencl,report,test]
