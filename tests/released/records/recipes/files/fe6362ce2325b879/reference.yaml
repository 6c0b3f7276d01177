# Made by `edgeinspect reference`: the limits of a usable picture. You may edit them.
version: 1
cameras:
  any: {min_brightness: 99.7, max_brightness: 194.7, min_contrast: 5.62, min_sharpness: 9.71,
    max_saturated_fraction: 0.05}
