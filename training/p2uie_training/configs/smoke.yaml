# The paper's whole chain with lite, in about two minutes.
format: 2
base: lite
compile: false
check_every: 100
check_batches: 4
masks: {limit: 24}
color: {steps: 200, mix: {bias: 16}, warmup: 20, final_rate: 0.01}
haze: {steps: 100, mix: {haze: 16}, learning_rate: 1.0e-3, warmup: 20}
final: {start: base, steps: 100, mix: {cascade: 16}, warmup: 20}
