"""All torch code for inference. Nothing here is imported unless a checkpoint is used."""
