# Made by `edgeinspect validate`: the station warns when a running mean leaves its range. You may edit them.
version: 1
baselines:
- recipe: 1
  model_sha256: c3faf5330cdea9e15ede1e8a70f2000a89300dafb304adefeb910743a885de74
  recorded: '2027-01-02T12:50:17.406735Z'
  cameras:
    any:
      brightness: {low: 134.8, usual: 149.8, high: 164.7, window: 20}
      sharpness: {low: 8.646, usual: 10.81, high: 12.97, window: 20}
  score: {low: 0.8522, usual: 0.9526, high: 1.0, window: 20}
  reject_rate: {low: 0.0, usual: 0.6667, high: 1.0, window: 200}
