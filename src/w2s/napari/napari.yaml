name: w2s
display_name: w2s
categories: [Image Processing, IO]
contributions:
  commands:
    - id: w2s.read
      title: Open with w2s
      python_name: w2s.napari.files:find_reader
    - id: w2s.write
      title: Save with w2s
      python_name: w2s.napari.files:write_layers
    - id: w2s.sample
      title: Open the w2s sample
      python_name: w2s.napari.files:load_sample_layers
    - id: w2s.restore
      title: Restore at 2x
      python_name: w2s.napari.panel:RestorePanel
    - id: w2s.denoise
      title: Denoise
      python_name: w2s.napari.panel:DenoisePanel
    - id: w2s.deconvolve
      title: Deconvolve
      python_name: w2s.napari.panel:DeconvolvePanel
    - id: w2s.sim
      title: Reconstruct SIM
      python_name: w2s.napari.panel:SimPanel
  readers:
    - command: w2s.read
      accepts_directories: true
      filename_patterns:
        ["*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.lsm", "*.stk", "*.png", "*.npy", "*.nd2",
         "*.czi", "*.lif", "*.dv", "*.r3d", "*.mrc", "*.otf", "*.ims", "*.h5", "*.hdf5", "*.hdf",
         "*.oir", "*.zarr"]
  # napari prefers writers with fewer layer types, so its own writer remains the default.
  writers:
    - command: w2s.write
      display_name: OME-TIFF
      layer_types: [image+, labels*]
      filename_extensions: [.ome.tif, .ome.tiff]
    - command: w2s.write
      display_name: ImageJ TIFF
      layer_types: [image+, labels*]
      filename_extensions: [.tif, .tiff]
    - command: w2s.write
      display_name: OME-Zarr
      layer_types: [image+, labels*]
      filename_extensions: [.ome.zarr, .zarr]
  sample_data:
    - command: w2s.sample
      key: microtubules
      display_name: Noisy microtubules (BioSR)
  widgets:
    - command: w2s.restore
      display_name: Restore at 2x
    - command: w2s.denoise
      display_name: Denoise
    - command: w2s.deconvolve
      display_name: Deconvolve
    - command: w2s.sim
      display_name: Reconstruct SIM
