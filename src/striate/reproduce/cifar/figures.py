"""The figure of the CIFAR-10 reproduction, and the names of its rows."""

import numpy as np
from matplotlib.figure import Figure

from striate.plotting.charts import panels, shared_legend, style
from striate.reproduce.cifar.protocol import CONDITIONS, CUTOFFS, Condition
from striate.reproduce.cifar.scores import hits, interval
from striate.reproduce.cifar.verdicts import PUBLISHED_ACCURACY
from striate.storage.records import Rows

_LABELS = {
    "image": "Uncoded image",
    "normalised": "Uncoded, contrast-normalised",
    "reconstruction": "{dictionary}",
    "coefficients": "{dictionary}, coefficients",
}
_SIDESTEP = 0.01  # along the axis of cut-offs, so that error bars do not hide each other


def label_of(condition: Condition) -> str:
    return _LABELS[condition.input].format(dictionary=condition.dictionary)


def accuracies(networks: Rows) -> Figure:
    figure, (here, paper) = panels(1, 2, size=(4.4, 3.6))
    paper.sharey(here)
    labels = list(dict.fromkeys(map(label_of, CONDITIONS)))
    for index, label in enumerate(labels):
        series = [condition for condition in CONDITIONS if label_of(condition) == label]
        mean, low, high, _ = np.transpose([interval(hits(networks, each)) for each in series])
        places = [each.cutoff + _SIDESTEP * (index - len(labels) // 2) for each in series]
        errors = [mean - low, high - mean]
        here.errorbar(places, mean, errors, elinewidth=1, label=label, **style(index))
        paper.plot(
            places, [PUBLISHED_ACCURACY.get(each, np.nan) for each in series], **style(index)
        )
    for panel, title in ((here, "This run"), (paper, "The paper")):
        panel.set(title=title, xlabel="Cut-off", ylabel="Test accuracy (%)", xticks=CUTOFFS)
    shared_legend(figure, [here])
    return figure
