# The recipe of `edgeinspect demo plate`, which draws master.png and builds rivets.onnx.
name: plate
model: rivets.onnx
scale: {mm_per_pixel: 0.1}
locate: {picture: master.png, zone: plate}

zones:                      # in the master picture's pixels; they follow the part
  plate: [360, 280, 920, 680]
  bore: [430, 350, 610, 530]
  label: [700, 330, 860, 490]
  rivets: [390, 570, 890, 650]
  across: [620, 280, 680, 680]

rules:
  - {name: rivets, class: rivet, zone: rivets, exactly: 4, verdict: rework, route: riveting}

measures:
  - {name: bore, kind: diameter, zone: bore, min_mm: 11.8, max_mm: 12.2}
  - {name: width, kind: width, zone: across, min_mm: 35.8, max_mm: 36.2}

codes:
  - {name: serial, zone: label, pattern: 'SN-\d{6}'}
