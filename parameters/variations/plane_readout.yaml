# nuclear_31 with no price and at 35 λ*, on further seeds, whose weights the book keeps.
# The rule: a plane holds the sum if both of readout.py's new readouts reach 90% on the test pairs.
protocol: fig1
formal: false
seeds: [21, 22, 23, 24, 25, 26, 27, 28, 29, 30]
architectures: [mlp]
moduli: [31]
epochs: 6000
embedding_dim: 64
lr: 0.01
min_lr: 0.00001
weight_decay: 0.5
nuclear_weight: [0, 0.329]
