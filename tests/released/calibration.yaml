# Made by `edgeinspect calibrate`. It holds until the camera or its lens moves.
version: 1
frame_size: [416, 320]
pixels_to_mm:
- [-0.5000203715117933, 8.547119519141071e-06, 176.0059662802652]
- [4.59845727911381e-06, -0.500033317047195, 128.00659809868625]
- [1.4445066737276145e-07, 1.0824131573673609e-07, 1.0]
worst_error_mm: 0.008
