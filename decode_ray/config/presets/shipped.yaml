# The dataset and the sweep behind pretrained:default. Its signals are fainter than the default recipe's, since nearly
# all of those are too loud to teach the network anything.
population: plunging
seed: 7000
snr: [15, 32]
counts: {train: 260, validation: 120, test: 0}
features: {tracks: false, inspirals: true}
training: {epochs: 20, batch_size: 32, calibration_records: 0}
search:
  trials: 4
  space: {blocks: [2, 3], kernel_size: [2, 3], hidden_size: [8, 16], learning_rate: [3.0e-4, 5.0e-3], dropout: [0, 0.3]}
