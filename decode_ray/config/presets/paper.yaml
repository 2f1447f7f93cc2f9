# The recipe of Zhao et al. (arXiv:2308.16422). docs/reproduction.md gives the choices that it leaves open.
population: paper
snr: [50, 120]
extra_light_holes: 0
counts: {validation: 4000}
features: {tracks: false}
network: {input: spectrum}
