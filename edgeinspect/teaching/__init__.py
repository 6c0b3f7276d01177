"""Makes a model from good pictures, and any bad ones, on pretrained features and without torch."""
