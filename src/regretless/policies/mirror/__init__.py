"""Parts from which to assemble a mirror-descent policy. Experimental."""

from regretless.policies.mirror.descent import MirrorDescent
from regretless.policies.mirror.estimators import (
    AroundPrediction,
    AroundPreviousLoss,
    BelowUsualLoss,
    Correction,
    Estimator,
    ImportanceWeighted,
    NoCorrection,
    ReducedVariance,
    VariancePenalty,
)
from regretless.policies.mirror.iterate import Feedback, Iterate, part
from regretless.policies.mirror.predictors import (
    LastLoss,
    Minority,
    MovingAverage,
    NoPrediction,
    Predictor,
    Reservoir,
)
from regretless.policies.mirror.regularisers import (
    Entropy,
    Hybrid,
    LogBarrier,
    Regulariser,
    Tsallis,
)
from regretless.policies.mirror.samplers import (
    Challenger,
    Direct,
    RecencyBias,
    ReservoirRounds,
    Sampler,
    UniformMix,
)
from regretless.policies.mirror.schedules import (
    ByErrors,
    Constant,
    Doubling,
    Increasing,
    PerArmRates,
    Schedule,
    SelfTuned,
    SquareRoot,
)

__all__ = [
    "AroundPrediction",
    "AroundPreviousLoss",
    "BelowUsualLoss",
    "ByErrors",
    "Challenger",
    "Constant",
    "Correction",
    "Direct",
    "Doubling",
    "Entropy",
    "Estimator",
    "Feedback",
    "Hybrid",
    "ImportanceWeighted",
    "Increasing",
    "Iterate",
    "LastLoss",
    "LogBarrier",
    "Minority",
    "MirrorDescent",
    "MovingAverage",
    "NoCorrection",
    "NoPrediction",
    "PerArmRates",
    "Predictor",
    "RecencyBias",
    "ReducedVariance",
    "Regulariser",
    "Reservoir",
    "ReservoirRounds",
    "Sampler",
    "Schedule",
    "SelfTuned",
    "SquareRoot",
    "Tsallis",
    "UniformMix",
    "VariancePenalty",
    "part",
]
