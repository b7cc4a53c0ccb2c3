"""A forecaster's scores, in words and a table."""

from typing import Any

RIVALS = {
    "repeating_the_last_value": ("last value", "repeating the last value"),
    "repeating_the_last_season": ("last season", "repeating the last season"),
    "the_training_mean": ("mean", "a constant"),
    "the_linear_model": ("linear", None),
}
NOTHING = 1e-6  # of the variance
CLEARLY = 0.9  # of a rival's squared error


def report(scores: dict[str, Any]) -> str:
    lines = [f"{scores['forecasts']:,} forecasts, of which {scores['failed']:,} were refused or cut short"]
    if "mse" in scores:
        lines += [f"{'steps':>7}{'MSE':>11}{'MCAE':>11}"]
        lines += [
            f"{steps:>7}{mse:>11.2e}{scores['mcae'][steps]:>11.2e}" for steps, mse in scores["mse"].items()
        ]
        return "\n".join(
            [*lines, f"{scores['trigger']} re-encoded at {scores['firing_rate']:.0%} of the steps"]
        )

    errors, rivals = (
        scores["error_over_variance"],
        {key: names for key, names in RIVALS.items() if key in scores},
    )
    lines += [
        "Squared error over the variance in training, up to each horizon:",
        f"{'horizon':>7}{'model':>12}" + "".join(f"{heading:>13}" for heading, _ in rivals.values()),
        *(
            f"{steps:>7}{error:>12.3g}" + "".join(f"{scores[key][steps]:>13.3g}" for key in rivals)
            for steps, error in errors.items()
        ),
        "RMSE: " + ", ".join(f"{name} {size:.3g}" for name, size in scores["rmse"].items()),
    ]
    if "within_90%_interval" in scores:
        lines.append(f"The 90% interval held {scores['within_90%_interval']:.0%} of the readings.")
    for key, (_, rival) in rivals.items():
        if rival and (
            beaten := [
                steps for steps, error in errors.items() if error > max(CLEARLY * scores[key][steps], NOTHING)
            ]
        ):
            where = "any horizon" if len(beaten) == len(errors) else f"horizon {', '.join(beaten)}"
            lines.append(f"The model is no better than {rival} at {where}.")
    return "\n".join(lines + ([_kept(scores["kept"])] if "kept" in scores else []))


def _kept(kept: dict[str, Any]) -> str:
    def fate(part: str) -> str:
        if (gain := kept["gains"].get(part)) is None:
            return "not tried"
        change = f"{gain:.0%} less" if gain >= 0.005 else "no less"
        return f"{'kept' if kept[part] else 'left out'} ({change} squared error in validation)"

    return f"Linear model: {kept['linear']}. Lifting: {fate('lifting')}. Memory: {fate('memory')}."
