# The yardsticks that the benchmarks divide by.
executable('fma_peak', 'fma_peak.c', c_args: '-ffp-contract=fast', dependencies: base_dep)
executable('ping_pong', 'ping_pong.c', dependencies: base_dep)
