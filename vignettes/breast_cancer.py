"""Develop a breast cancer score on Rotterdam, and compare it with Cox's model on GBSG."""

import survscore as ss

dev, test = ss.datasets.rotterdam_gbsg()
fit = ss.fit_ics(
    "Surv(years, event) ~ age + meno + size + grade + nodes + pgr + er + hormon",
    dev,
    horizons=[2, 5],
).with_labels(
    units={"size": "mm", "pgr": "fmol/l"},
    levels={"size": {"20-50": "21-50"}},
    time="years",
    event="recurrence or death",
)

print(fit, fit.compare_cox(test), sep="\n\n")
fit.plot_survival().figure.savefig("breast_cancer.png", dpi=150)
print("\nThe survival curves are in breast_cancer.png.")
