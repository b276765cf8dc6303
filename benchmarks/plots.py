"""Write the SVG figures of the manual. Matplotlib is imported on first use."""

from contextlib import contextmanager

POLICY_COLORS = ("#d1495b", "#c98a00", "#1c8c6e")


@contextmanager
def open_figure(path, width):
    """Yield a figure and save it, with no date or random id that would change between runs."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        figure = Figure(figsize=(width, 3.2), layout="constrained")
        yield figure
        handles, labels = figure.axes[0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
        figure.savefig(path, metadata={"Date": None})


def plot_trials(curves, path):
    """Plot `curves[simulator][method]`, which maps rollout counts to gains."""
    with open_figure(path, 4.2 * len(curves)) as figure:
        panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
        for panel, (name, methods) in zip(panels, curves.items(), strict=True):
            for method, curve in methods.items():
                panel.plot(list(curve), list(curve.values()), "o-", markersize=3, label=method)
            panel.set(title=f"{name} (simulated)", xlabel="rollouts after 20,000 logged runs")
            panel.grid(color="#ddd")
        panels[0].set_ylabel("fraction of the oracle's gain")


def plot_year(results, path):
    """Plot each policy's result from `simulate_year`."""
    with open_figure(path, 9) as figure:
        size_panel, success_panel = figure.subplots(1, 2)
        for color, label in zip(POLICY_COLORS, results, strict=True):
            sizes, success_rates, _ = results[label]
            days = range(1, len(sizes) + 1)
            size_panel.plot(days, sizes, color=color, label=label, linewidth=1.2)
            success_panel.plot(days[2::3], success_rates, color=color, linewidth=1.2)
        size_panel.set(title="Skills (log scale)", yscale="log")
        size_panel.yaxis.set_major_formatter("{x:,.0f}")
        success_panel.set(title="True success (simulated)")
        success_panel.yaxis.set_major_formatter("{x:.0%}")
        for panel in figure.axes:
            panel.axvline(len(days) // 2, color="grey", linestyle=":", linewidth=1)
            panel.set(xlabel="Day; traffic shifts at the dotted line", xlim=(0, len(days)))
            panel.grid(axis="y", alpha=0.3)
