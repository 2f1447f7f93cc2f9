# A thousand one-year samples and the paper's network, for a few minutes on a laptop.
preset: paper
counts: {train: 600, validation: 200, test: 200}
network: {grid_length: 1024}
training: {epochs: 10, batch_size: 32, learning_rate: 5.0e-4}
resources: {audit_signals: 1}
