"""A methods section, written from what was really run."""

from survscore.errors import counted
from survscore.inputs.options import PairsMethod, ScoreOptions, SvmOptions
from survscore.intervals.text import number_text
from survscore.model.record import Developed
from survscore.report import wording as w
from survscore.report.blocks import Block, Bullets, Paragraph

_SOURCES = {
    "ics": "Van Belle V, Neven P, Harvey V, Van Huffel S, Suykens JAK, Boyd S. Risk group "
    "detection and survival function estimation for interval coded survival methods.",
    "pairs": "Pölsterl S, Navab N, Katouzian A. Fast training of support vector machines for "
    "survival analysis. ECML PKDD 2015, Lecture Notes in Computer Science 9285: 243-259.",
    "neighbours": "Van Belle V, Pelckmans K, Van Huffel S, Suykens JAK. Support vector methods for "
    "survival analysis: a comparison between ranking and regression approaches. Artificial "
    "Intelligence in Medicine 2011; 53: 107-118.",
    "harrell": "Harrell FE, Califf RM, Pryor DB, Lee KL, Rosati RA. Evaluating the yield of "
    "medical tests. JAMA 1982; 247: 2543-2546.",
    "cox": "Cox DR. Regression models and life-tables. Journal of the Royal Statistical Society, "
    "Series B 1972; 34: 187-220.",
    "stratos": "McLernon et al. Annals of Internal Medicine 2023. doi:10.7326/M22-0844.",
}


class Methods:
    """Collects paragraphs, numbering each source where it is first cited."""

    def __init__(self, fit: Developed) -> None:
        self.fit, self.cited = fit, list[str]()
        self.paragraphs = [
            " ".join([*self._data(), *self._rule(), *self._tuning()]),
            self._curves(),
        ]

    def cite(self, key: str) -> str:
        self.cited += [] if key in self.cited else [key]
        return f"[{self.cited.index(key) + 1}]"

    def _data(self) -> list[str]:
        record, labels = self.fit.record, self.fit.labels
        cohort, variables = record.cohort, record.intake.variables
        verb = "recalibrated" if record.origin == "recalibrated" else "developed"
        size = f"{counted(cohort.n, 'patient')} with {counted(cohort.n_events, 'event')}"
        text = [f"The model was {verb} on {size}."]
        if cohort.n_dropped:
            text.append(f"Missing values excluded {counted(cohort.n_dropped, 'further row')}.")
        if any(trait.missing for trait in cohort.traits):
            text.append("A missing predictor was treated as a category of its own.")
        if record.options.method is not None:
            names = [labels.variable(variable.name) for variable in variables]
            listing = w.joined(names) if len(names) <= 30 else f"{len(names):,} variables"
            text.append(f"The candidate predictors were {listing}.")
        return text

    def _rule(self) -> list[str]:
        method, chosen = self.fit.record.options.method, self.fit.model.rule_search.settings
        if isinstance(method, SvmOptions):
            scaled = method.scale and method.kernel not in ("clinical", "precomputed")
            return [
                f"A survival support vector machine with a {method.kernel} kernel was fitted to "
                f"{'all comparable pairs' if method.loss == 'pairs' else 'neighbours in time'} "
                f"{self.cite(method.loss)}{', on standardised columns' * scaled} "
                f"({w.assignments(chosen)})."
            ]
        if method is None:
            what = "points were" if self.fit.rule.discrete else "prognostic index was"
            return [f"The {what} taken as given."]
        return [self._steps(method), *self._constraints(method)]

    def _steps(self, method: ScoreOptions) -> str:
        rounding = "rounded after division by the smallest weight"
        if method.max_points:
            rounding = f"rounded to at most {counted(method.max_points, 'point')} each"
        limit = f"at most {counted(method.max_steps, 'step')}, {rounding}"
        if isinstance(method.method, PairsMethod):
            return (
                f"Predictors were coded in intervals between round thresholds {self.cite('ics')}. "
                f"A smooth additive index was fitted with a squared hinge loss over all comparable "
                f"pairs {self.cite('pairs')} and reduced by least squares to {limit}."
            )
        chosen = self.fit.model.rule_search.settings
        if "solutions" in chosen:
            return (
                f"An interval coded score {self.cite('ics')} was fitted on round thresholds with a "
                f"total-variation penalty. The mean of {chosen['solutions']} solutions, at several "
                f"penalties and quantiles of survival time, was reduced by least squares to "
                f"{limit}."
            )
        return (
            f"An interval coded score {self.cite('ics')} was fitted on round thresholds with a "
            f"total-variation penalty ({w.assignments(self.fit.model.rule_search.settings)}) and "
            f"held to {limit}."
        )

    def _constraints(self, method: ScoreOptions) -> list[str]:
        rules = (
            [f"at most {counted(method.max_variables, 'variable')}"] if method.max_variables else []
        )
        for variable in self.fit.record.intake.variables:
            name = self.fit.labels.variable(variable.name)
            if variable.keep:
                rules.append(f"{name} forced in")
            if variable.trend:
                rules.append(f"risk {'rising' if variable.trend > 0 else 'falling'} with {name}")
            if variable.cuts:
                rules.append(f"{name} cut only at {w.joined([*map(number_text, variable.cuts)])}")
        return [f"The constraints were: {'; '.join(rules)}."] if rules else []

    def _tuning(self) -> list[str]:
        tuning = self.fit.model.rule_search.tuning
        if tuning is None or len(tuning.scores) == 1:
            return []
        part = f" on a random {tuning.n_rows:,} patients" * (
            tuning.n_rows < self.fit.record.cohort.n
        )
        if self.fit.model.rule_search.by_size:
            return [
                f"The score took all the steps allowed, unless the data showed no signal or a "
                f"clear end to it. Each size was checked by {tuning.scores.shape[1]}-fold "
                f"cross-validation of Harrell's C {self.cite('harrell')}{part}."
            ]
        best = tuning.estimate >= tuning.scores.mean(axis=1).max() - 1e-9
        which = "The best" if best else "The smallest model that came close to the best"
        return [
            f"{which} of {len(tuning.scores)} settings was chosen by "
            f"{tuning.scores.shape[1]}-fold cross-validation of Harrell's C "
            f"{self.cite('harrell')}{part}."
        ]

    def _curves(self) -> str:
        model, options = self.fit.model, self.fit.record.options
        horizons = w.joined([self.fit.labels.at(time) for time in model.horizons])
        return (
            f"Patients were placed in {counted(len(model.groups), 'risk group')} "
            f"({w.grouping(options)}). The groups' Kaplan-Meier estimates were constrained "
            f"{'jump by jump ' * (options.order == 'jumps')}not to cross, then smoothed by a "
            f"least-squares support vector machine {self.cite('ics')} tuned on the cross-validated "
            f"Hosmer-Lemeshow statistic at {horizons}. Risk without grouping came from a Cox model "
            f"{self.cite('cox')} {w.risk_model(self.fit)}."
        )

    def add_comparison(self, with_cox: bool, with_splines: bool, basis: str | None) -> None:
        text = []
        if with_cox:
            text.append(f"It was compared with linear Cox {self.cite('cox')} on its own variables.")
        if with_splines:
            text.append(
                f"A Cox model on all candidates, with three-knot restricted cubic splines, gave "
                f"the {basis} cost of simplifying."
            )
        self.paragraphs += [" ".join(text)] if text else []

    def add_validation(self, n: int, events: int, basis: str) -> None:
        whose = "an external cohort" if basis == "external" else "the development cohort itself"
        self.paragraphs.append(
            f"The frozen model was evaluated in {whose}, of {counted(n, 'patient')} with "
            f"{counted(events, 'event')}, for discrimination, calibration and net benefit "
            f"{self.cite('stratos')}. Censoring weights came from that cohort."
        )

    def add_bootstrap(self, n: int, failed: int, seed: int) -> None:
        self.paragraphs.append(
            f"Optimism and stability were estimated by repeating the whole procedure, tuning "
            f"included, in {n:,} bootstrap samples (seed {seed}); {failed or 'none'} failed."
        )

    def blocks(self) -> list[Block]:
        record = self.fit.record
        versions = w.joined([f"{name} {version}" for name, version in record.versions.items()])
        software = f"The model was made with {versions}, and seed {record.options.seed}."
        sources = [f"[{k}] {_SOURCES[key]}" for k, key in enumerate(self.cited, start=1)]
        return [*map(Paragraph, [*self.paragraphs, software]), Bullets("References", sources)]
