"""Richardson-Lucy deconvolution of z-stacks and planes, with theoretical or measured PSFs."""
