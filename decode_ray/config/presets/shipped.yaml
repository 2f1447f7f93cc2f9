# The dataset and the sweep behind pretrained:default. Its signals are fainter than the default recipe's, since nearly
# all of those are too loud to teach the network anything.
seed: 7000
snr: [15, 50]
counts: {train: 12000, validation: 3000, test: 0}
training: {epochs: 8, calibration_records: 0}
search:
  trials: 12
  space: {blocks: [4, 8], kernel_size: [2, 3, 5], hidden_size: [16, 32, 64], learning_rate: [3.0e-4, 5.0e-3], dropout: [0, 0.3]}
