import dataclasses

from acap_jax import ACAP, parameter


@dataclasses.dataclass(frozen=True, kw_only=True)
class CarefulACAP(ACAP):
    growth: float = parameter(2.0)  # each level asks for this many times the samples

    def control(self, params, problem, t, level):
        D1, D2, D3 = super().control(params, problem, t, level)
        return D1 * params["growth"] ** level, D2, D3

    def split_after(self, level):
        return 20 * 8**level
