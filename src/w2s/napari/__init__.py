"""The napari plugin. napari.yaml declares its reader, writers, sample data and widgets."""
