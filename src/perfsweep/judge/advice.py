"""From one case's trials to its comparisons and their caveats. A run and `compare` both go this way."""

import statistics
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

from perfsweep.judge import caveats, nodes, same_work, side_metrics, steadiness, training, work
from perfsweep.judge.caveats import CAVEATS, MEAN_DISAGREES, NOT_SHOWN, OVER_LIMIT, SAME_AS_BASELINE, Caveat
from perfsweep.judge.finding import Finding
from perfsweep.judge.model import ComparisonResult, MetricChange, VariantResult
from perfsweep.judge.names import shown_names
from perfsweep.judge.screening import Searched
from perfsweep.judge.side import Side
from perfsweep.measure.observation import BATCH, Metric, Observation
from perfsweep.plan.several import joined
from perfsweep.stats.compare import Contest
from perfsweep.stats.model import Reading
from perfsweep.stats.order import Dependence, Orders
from perfsweep.stats.rules import Rules
from perfsweep.sweep.measure import Measure, SideMetric


def ranked_for_baseline(names: Iterable[str], infeasible: Container[str], failing: Container[str]) -> list[str]:
    """The variants that fit, the baseline first. That is the first of `names` that has done more than fail."""
    feasible = [name for name in names if name not in infeasible]
    baseline = next((name for name in feasible if name not in failing), None)
    return sorted(feasible, key=lambda name: name != baseline)


class Advice:
    def __init__(
        self,
        case: str,
        rows: Sequence[Observation],
        params: Mapping[str, Mapping[str, str]],
        rules: Rules,
        measure: Measure | None = None,
        more: Callable[[str, str], Iterable[Caveat]] = lambda baseline, variant: (),
        declared: Mapping[str, SideMetric] = {},
        searched: Searched | None = None,
        baseline: str = "",
        links: Sequence[Observation] = (),
    ) -> None:
        """`params` are each variant's, the declared baseline first. Which way is better is taken from the rows.

        `measure` is None for a table, which says nothing of the work. `more` gives the caveats that rows cannot show.
        `declared` are the sweep's `metrics`. `links` are trials of other variants, which only tie the blocks together.
        `baseline` is the sweep's own, which this case may lack.
        """
        self.baseline = baseline or next(iter(params))
        self.case, self.params, self.measure, self._more = case, params, measure, more
        #: The blocks that a slow node spoilt, where enough are left without them.
        self.spoilt = [*nodes.slow_only_there(rows)] if rules.paired else []
        left_out = {each.block for each in self.spoilt}
        if len({row.block for row in rows if row.value} - left_out) < rules.fewest:
            self.spoilt, left_out = [], set()
        rows = [row for row in rows if row.block not in left_out or not row.value]
        self.declared, self._given, self.searched, self._links = declared, rows, searched, links
        self.rows = work.on_equal_terms(rows, measure) if measure else rows
        self.infeasible = {row.variant: row.failure for row in rows if row.infeasible}
        own: dict[str, list[Observation]] = {name: [] for name in params}
        for row in self.rows:
            own[row.variant].append(row)
        self.sides = {
            name: Side(name, [row for row in each if row.value], [row.failure for row in each if row.failure])
            for name, each in own.items()
        }
        failing = {name for name, side in self.sides.items() if side.failures and not side.measured}
        self.feasible = ranked_for_baseline(params, self.infeasible, failing)
        #: A measured trial of each variant that fits and has one.
        self._samples = [row for name in self.feasible for row in self.sides[name].measured[:1]]
        first = next(iter(self._samples or self.rows), None)
        unmeasured = Metric.of(measure, None) if measure else Metric()
        self.metric = first.metric if first else unmeasured
        self.per_gpu = bool(first and first.throughput_unit)
        self.rules = replace(rules, higher_is_better=self.metric.higher_is_better or self.per_gpu)
        self._orders = cache(lambda look: Orders(look.blocks, rules.margin_pct, look.stall))

    @cached_property
    def contest(self) -> Contest:
        """Each feasible variant against the first of them. There must be one."""
        return self._contest(lambda row: 1)

    @cached_property
    def by_row(self) -> dict[str, "Advice"]:
        """For each row of the benchmark's table, by its label. The rows share the case's chance of a false verdict."""
        tables = [row.table for row in self._given if row.value]
        labels = dict.fromkeys(label for each in tables for label, own in each.items() if self.metric.name in own)
        rules = replace(self.rules, alpha=self.rules.alpha / max(1, len(labels)), known=None)
        measure = self.measure and self.measure.model_copy(update={"by": None})

        def of_row(row: Observation, label: str) -> Observation:
            own = row.table.get(label, {})
            row = replace(row, mean=None, steps=None, losses=(), course=(), last_step=None, extremes={}, table={})
            return replace(row, value=row.value and own.get(self.metric.name), metrics={**row.metrics, **own})

        return {
            label: Advice(
                joined(self.case, label),
                [of_row(row, label) for row in self._given],
                self.params,
                rules,
                measure,
                self._of_the_run,
                self.declared,
                baseline=self.baseline,
            )
            for label in labels
        }

    @property
    def by(self) -> str:
        """The column that tells the rows apart. Those of nccl-tests are kept also without `measure.by`."""
        return self.measure.by if self.measure and self.measure.by else "size"

    @property
    def is_by_row(self) -> bool:
        """Whether each row of its table gets a choice, and not the case."""
        return bool(self.measure and self.measure.by and self.by_row)

    @property
    def judged(self) -> list["Advice"]:
        return [*self.by_row.values()] if self.is_by_row else [self]

    @cached_property
    def by_mean(self) -> Contest | None:
        """The same by the mean step. None when stalls cost every variant the same."""
        stalls = [statistics.fmean(self.sides[row.variant].stalls) for row in self._samples]
        if not stalls or max(stalls) - min(stalls) < caveats.SMALLEST_STALLS:
            return None
        return self._contest(lambda row: row.stall_factor**self.rules.sign)

    @cached_property
    def caveats(self) -> dict[str, list[Caveat]]:
        """Of each comparison, by its variant."""
        return {name: [*self._caveats(self.sides[self.feasible[0]], self.sides[name])] for name in self.feasible[1:]}

    @cached_property
    def findings(self) -> dict[str, Finding]:
        """Each feasible variant against the first of them."""
        return {name: self._finding(name) for name in self.feasible[1:]}

    @cached_property
    def ruled_out(self) -> dict[str, str]:
        """The variants that cannot be chosen, each with the words that say why."""
        found = {name: f"does not fit ({failure})" for name, failure in self.infeasible.items()}
        for name in self.feasible:
            if words := self.sides[name].how_it_failed:
                found[name] = words
        for own in (*map(self.about_itself, self.feasible), *self.caveats.values()):
            for each in own:
                found |= {name: words for name, words in each.rules_out.items() if name not in found}
        return found

    @cached_property
    def among_the_rest(self) -> "Advice | None":
        """When the baseline is ruled out by its own fault, the others are compared with each other too."""
        if not self.feasible:
            return None
        # Trials that ended early leave it open how the baseline would have done.
        faults = (each for own in self.caveats.values() for each in own if each.code != "unequal_steps")
        if not (self.sides[self.feasible[0]].failures or any(self.feasible[0] in each.rules_out for each in faults)):
            return None
        left = [
            name
            for name, own in self.caveats.items()
            if self.sides[name].measured
            and all(name not in each.rules_out for each in own if each.code not in (None, MEAN_DISAGREES))
        ]
        if not left:
            return None
        rows = [row for row in self.rows if row.variant in left]
        params = {name: self.params[name] for name in left}
        blocks = {name: {row.block for row in self.sides[name].measured} for name in left}
        has_strangers = any(
            min(len(own - blocks[left[0]]), len(blocks[left[0]] - own)) >= self.rules.fewest for own in blocks.values()
        )
        links = self.sides[self.feasible[0]].measured if self.rules.paired and has_strangers else ()
        return Advice(self.case, rows, params, self.rules, self.measure, self._more, self.declared, links=links)

    @cached_property
    def undecided(self) -> list[str]:
        """The variants for which another block could change the answer."""
        unsure = {*self.contest.undecided(self.ruled_out), self.unproven_winner}
        return [
            name
            for name, own in self.caveats.items()
            if (name in unsure and self._is_comparable(name)) or any(each.is_open for each in own)
        ]

    @cached_property
    def unproven_winner(self) -> str | None:
        """The fastest winner, if its gain may come from a cache that the trial before it warms."""
        # A search chose its leaders by trials that each had a block to itself.
        if self.searched or not (winners := self.contest.winners(self.ruled_out)):
            return None
        name, look = winners[0], self.contest.look(winners[0])
        return name if look.blocks and self._orders(look).is_unproven_when_first(name, self.feasible[0]) else None

    @cached_property
    def close_leaders(self) -> list[str]:
        """The winners that another block could tell apart, the fastest first."""
        return self.contest.close_leaders(self.ruled_out)

    @cached_property
    def comparisons(self) -> dict[str, ComparisonResult]:
        return {name: self._comparison(name) for name in self.feasible[1:]}

    @cached_property
    def shown(self) -> dict[str, str]:
        """The shorter names that a sentence has for the variants."""
        return shown_names(self.baseline, [*self.params, *(self.searched.ranking if self.searched else ())])

    def with_rows(self, rows: Sequence[Observation], names: Iterable[str] = ()) -> "Advice":
        """The same question of other trials, or of these variants alone."""
        params = {name: self.params[name] for name in names} or self.params
        about = self.measure, self._more, self.declared
        return Advice(self.case, rows, params, self.rules, *about, baseline=self.baseline)

    def between(self, baseline: str, variant: str) -> Finding:
        """Any two of the variants that were measured, judged as each is against the case's baseline."""
        if baseline == self.feasible[0]:
            return self.findings[variant]
        pair = self.with_rows([row for row in self.rows if row.variant in (baseline, variant)], [baseline, variant])
        pair.contest, pair._orders = self.contest.between(baseline, variant), self._orders
        pair.by_mean = self.by_mean and self.by_mean.between(baseline, variant)
        return pair.findings[variant]

    def about_limits(self, name: str) -> list[Caveat]:
        return [*side_metrics.about_limits(self.sides[name], self.declared)]

    def about_itself(self, name: str) -> list[Caveat]:
        """What needs no rival to show."""
        return [*training.about_skipping(self.sides[name]), *self.about_limits(name)]

    def variant(self, name: str) -> VariantResult:
        rows = self.sides[name].measured
        metric, rates = rows[0].metric if rows else self.metric, [row.throughput_per_gpu for row in rows]
        return VariantResult(
            case=self.case,
            variant=name,
            n=len(rows),
            value=statistics.geometric_mean(row.value or 0 for row in rows) if rows else None,
            infeasible=self.infeasible.get(name),
            is_baseline=[name] == self.feasible[:1],
            throughput_per_gpu=statistics.geometric_mean(filter(None, rates)) if any(rates) else None,
            throughput_unit=rows[0].throughput_unit if rows else None,
            metric=metric.name,
            unit=metric.unit,
            higher_is_better=metric.higher_is_better,
            metrics={
                each: statistics.median(row.metrics[each] for row in rows if each in row.metrics)
                for each in dict.fromkeys(each for row in rows for each in row.metrics)
            },
            limits=side_metrics.limits(self.sides[name], self.declared),
            warnings=[each.sentence for each in self.about_limits(name) if each.code],
        )

    @cached_property
    def _metric_changes(self) -> dict[str, dict[str, MetricChange]]:
        sides = [self.sides[name] for name in self.feasible]
        return side_metrics.changes(sides, self.declared, self.metric.name, self.rules, len(self.params) - 1)

    def _contest(self, scale: Callable[[Observation], float]) -> Contest:
        readings = [
            Reading(
                row.variant,
                row.block or 0,
                (row.throughput_per_gpu or row.value or 0) * scale(row),
                row.position,
                row.nodes,
            )
            for row in (*(row for name in self.feasible for row in self.sides[name].measured), *self._links)
            if work.are_comparable(self._samples[0], row)
        ]
        return Contest(readings, self.feasible, self.rules, len(self.params))

    def _is_comparable(self, name: str) -> bool:
        return all(work.are_comparable(self._samples[0], row) for row in self.sides[name].measured[:1])

    def _finding(self, name: str) -> Finding:
        sides, by_mean = (self.sides[self.feasible[0]], self.sides[name]), None
        if self.by_mean and all(side.measured for side in sides) and steadiness.stall_unequally(*sides):
            by_mean = self.by_mean.comparisons[name]
        usual = self.contest.comparisons[name]
        return Finding(name, self.feasible[0], usual, by_mean, self.caveats[name], self.rules.sign)

    def _comparison(self, name: str) -> ComparisonResult:
        finding = self.findings[name]
        # The baseline's limit is no matter of this variant, or of the comparison.
        own = [each for each in finding.caveats if each.code != OVER_LIMIT or each.about == name]
        found, codes = finding.usual, {each.code for each in own}
        mean = MetricChange(finding.change_pct, finding.interval_pct, finding.verdict) if finding.by_mean else None
        # A caveat comes first: it is what a reader must not miss.
        warnings = [each.sentence for each in own if each.code]
        says_why_it_has_no_data = not self.sides[name].measured and any(each.about == name for each in own)
        if self._is_comparable(name) and not says_why_it_has_no_data:
            warnings += found.warnings
            # More blocks of one run would not narrow what two nights leave open.
            if not self.rules.unseen:
                warnings += filter(None, [self.contest.outlook(name, self.undecided, self.ruled_out)])
        if name == self.unproven_winner:
            warnings.append(caveats.UNPROVEN_WHEN_FIRST)
        return ComparisonResult(
            case=self.case,
            baseline=self.feasible[0],
            variant=name,
            n=found.n,
            change_pct=found.change_pct,
            interval_pct=found.interval_pct,
            verdict=found.verdict,
            warnings=[*warnings, *(each.sentence for each in own if not each.code)],
            paired=self.rules.paired,
            per_gpu=self.per_gpu,
            loss_differs="loss_differs" in codes,
            more_blocks=found.more_blocks,
            node_sets=found.node_sets,
            caveats=[code for code in CAVEATS if code in codes],
            same_as_baseline=SAME_AS_BASELINE in codes,
            metrics=self._metric_changes[name],
            by_mean=mean,
            harms=finding.harms,
        )

    def _caveats(self, baseline: Side, variant: Side) -> Iterator[Caveat]:
        yield from caveats.about_failures(baseline, variant)
        if (declared := next(iter(self.params))) != baseline.name:
            why = "is infeasible" if declared in self.infeasible else "has no value"
            yield Caveat(f"The baseline, {declared}, {why} here, so {baseline.name} takes its place.")
        for each in self.spoilt:
            yield Caveat(f"{each.sentence}, so block {each.block} is left out.")
        yield from self._of_the_run(baseline.name, variant.name)
        yield from caveats.about_complaints(baseline, variant)
        yield from (*self.about_limits(baseline.name), *self.about_limits(variant.name))
        yield from caveats.about_heat(baseline, variant)
        if not (baseline.measured and variant.measured):
            return
        pair = baseline.measured[0], variant.measured[0]
        if unlike := [row for row in (*variant.measured, *baseline.measured) if not work.are_comparable(pair[0], row)]:
            yield same_work.about_metrics(pair[0], replace(unlike[0], variant=variant.name))
            return
        if self._about_throughput:
            yield Caveat(self._about_throughput)
        params = self.params[baseline.name], self.params[variant.name]
        if self.measure and (sizes := work.unequal(pair, self._samples, params, self.measure)):
            yield same_work.about_work(baseline.name, variant.name, sizes, has_pattern=self.measure.is_users_own)
        elif self.measure and self.metric.name == "step_time" and pair[0].log_format == pair[1].log_format:
            yield from same_work.about_unknown_sizes(baseline, variant)
        yield from same_work.about_amounts(baseline, variant)
        yield from same_work.about_first_steps(baseline, variant)
        yield from training.about_training(baseline, variant, self.rules.loss_tolerance_pct)
        has_one_batch = work.declared(BATCH, params[0]) == work.declared(BATCH, params[1])
        yield from same_work.about_steps(baseline, variant, has_one_batch=has_one_batch)
        found = self.contest.comparisons[variant.name]
        yield from steadiness.about_drift(baseline, variant, found, self.rules)
        if not found.interval_pct:
            return
        if self.by_mean:
            yield from steadiness.about_mean(baseline, variant, found, self.by_mean)
        if dependence := self._dependence(variant.name):
            yield caveats.about_order(baseline.name, variant.name, dependence)

    def _dependence(self, name: str) -> Dependence | None:
        look, baseline = self.contest.look(name), self.feasible[0]
        return self._orders(look).dependence(name, baseline) if look.blocks and look.pairs(name, baseline) else None

    def _of_the_run(self, baseline: str, variant: str) -> Iterator[Caveat]:
        """An effect shows that the variant ran, where nothing else does."""
        for each in self._more(baseline, variant):
            if each.code != NOT_SHOWN or each.about or not self._has_an_effect(variant):
                yield each

    def _has_an_effect(self, name: str) -> bool:
        """Or too few trials to look for one."""
        contests = self.contest, self.by_mean, *(row.contest for row in self.by_row.values() if row.feasible)
        intervals = [each.comparisons[name].interval_pct for each in contests if each and name in each.comparisons]
        if not intervals[0] or any(each and (each[0] > 0 or each[1] < 0) for each in intervals):
            return True
        if (dependence := self._dependence(name)) and dependence.is_shown:
            return True
        return any(each.verdict in ("better", "worse") for each in self._metric_changes[name].values())

    @cached_property
    def _about_throughput(self) -> str | None:
        return work.about_throughput(self.rows)
