"""From tracks to sources and their kinds, on tracks that are given."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import make_interp_spline

from decode_ray.config.physics import DAY_S, YEAR_S
from decode_ray.features.inspirals import Curve, Kind
from decode_ray.features.inspirals.bank import parse_bank, shipped_bank
from decode_ray.features.inspirals.grouping import Group, _light_split, group_tracks
from decode_ray.features.inspirals.kinds import kind_of
from decode_ray.features.inspirals.lattice import lattices
from tests.features.chirping import SAMPLING, TIMES_S, binary, curve


def grouped(curves):
    return group_tracks(curves, np.array(parse_bank(shipped_bank()).plunges), SAMPLING.duration_s)


def brief(start_days, days, start_hz, stop_hz, snr, steps=16):
    edges_s = DAY_S * (start_days + np.linspace(0, days, steps + 1))
    spline = make_interp_spline(edges_s[[0, -1]], [start_hz, stop_hz], 1)
    return Curve(edges_s, spline, snr**2 / 3, np.full(steps, snr**2 / steps))


def test_the_slow_harmonics_around_a_very_heavy_black_hole_are_one_source_and_a_binary_stays_apart():
    def tracks(frequencies_hz, rise):
        return [curve(start_hz * (1 + rise * TIMES_S / TIMES_S[-1])) for start_hz in frequencies_hz]

    harmonics = tracks([1.79e-4, 1.82e-4, 2.76e-4], 0.02) + tracks([2.01e-4, 2.04e-4], 0.002) + tracks([1.2e-4], 0)
    binary = tracks([6e-4], 0)
    groups = grouped(harmonics + binary)
    assert [set(group.curves) for group in groups] == [set(harmonics), set(binary)]


def test_steady_lines_do_not_join_the_short_pieces_of_a_merger():
    edges_s = 0.3 * YEAR_S + np.linspace(0, 8000, 5)
    merger = Curve(edges_s, make_interp_spline(edges_s[::4], [5e-4, 2e-3], 1), 5e4, np.full(4, 2.5e4))
    lines = [Curve.steady(hz, 150, 1e4, False, SAMPLING.duration_s) for hz in (6.6e-4, 8e-4)]
    galaxy = [Curve.steady(4e-3, 150, 1e4, False, SAMPLING.duration_s)]
    groups = grouped([merger, *lines, *galaxy])
    assert [kind_of(group.curves)[0] for group in groups] == [Kind.MASSIVE_BINARY] + [Kind.GALACTIC_BINARY] * 3


def test_stellar_binaries_that_drift_alike_and_lines_at_low_frequencies_are_listed_one_by_one():
    binaries = [curve(binary(start_hz, mass)[0]) for start_hz, mass in ((10.8e-3, 37), (7.8e-3, 56))]
    lines = [Curve.steady(hz, 50, 1200, True, SAMPLING.duration_s) for hz in (1.45e-4, 1.82e-4, 1.97e-4)]
    groups = grouped(binaries + lines)
    assert [kind_of(group.curves)[0] for group in groups] == [Kind.STELLAR_BINARY] * 2 + [Kind.INSTRUMENTAL_LINE] * 3


def test_an_unmodulated_line_is_a_harmonic_only_near_three_halves_of_another_and_no_exact_multiple():
    def kinds(ratio, is_first_a_tone):
        first = Curve.steady(1.75e-5, 40, 800, is_first_a_tone, SAMPLING.duration_s)
        second = Curve.steady(ratio * 1.75e-5, 18, 150, True, SAMPLING.duration_s)
        return [kind_of(group.curves)[0] for group in grouped([first, second])]

    assert kinds(1.503, False) == [Kind.EMRI]
    assert kinds(1.6, False) == [Kind.GALACTIC_BINARY, Kind.INSTRUMENTAL_LINE]
    assert kinds(1.505, True) == [Kind.EMRI]
    assert kinds(1.5, True) == kinds(1.6, True) == [Kind.INSTRUMENTAL_LINE] * 2


def test_two_tracks_that_run_side_by_side_in_four_steps_are_an_emri_only_if_those_last_months():
    def kind(days):
        scale = 80 / days
        return kind_of([brief(0, days, hz * scale, 1.2 * hz * scale, 12, steps=4) for hz in (7e-5, 1e-4)])[0]

    assert (kind(80), kind(8)) == (Kind.EMRI, Kind.MASSIVE_BINARY)


def test_two_orbits_that_evolve_alike_have_lattices_of_their_own():
    orbits = [
        [binary(hz, mass)[0] for hz, mass in pair]
        for pair in (((2e-3, 900), (4e-4, 9e3)), ((2.1e-3, 800), (5.3e-4, 7e3)))
    ]
    first, second = ([curve(carrier + n * radial) for n in (0, 1, 2, 4)] for carrier, radial in orbits)
    assert lattices([*first, curve(binary(3e-3, 500)[0]), *second]) == [first, second]


def test_two_pieces_of_one_track_make_no_lattice_with_other_tracks():
    twice, *others = (binary(hz, mass)[0] for hz, mass in ((9.1e-3, 17), (7.4e-3, 23), (12.7e-3, 12)))
    assert lattices([curve(twice), curve(twice + 1e-8), *map(curve, others)]) == []


def test_a_massive_binary_whose_track_begins_in_noise_is_no_emri():
    frequencies_hz = binary(2.5e-4, 1e5)[0]
    strayed = np.maximum(frequencies_hz, 3e-4 - 6e-12 * TIMES_S)
    assert curve(strayed).shape_at(0.05).motion[1] < 0
    assert kind_of([curve(strayed)])[0] == Kind.MASSIVE_BINARY


@pytest.mark.parametrize(
    ("chirp_mass_msun", "start_hz", "could_be"), [(1e3, 2e-3, ()), (1e5, 2.5e-4, ("massive binary",))]
)
def test_harmonics_that_drift_as_a_massive_binarys_do_say_so(chirp_mass_msun, start_hz, could_be):
    frequencies_hz = binary(start_hz, chirp_mass_msun)[0]
    assert kind_of([curve(frequencies_hz), curve(1.5 * frequencies_hz)]) == (Kind.EMRI, could_be)


def test_mergers_that_are_months_apart_are_listed_apart():
    assert len(grouped([brief(30, 0.4, 2.9e-3, 4.2e-3, 10), brief(150, 0.4, 2.2e-3, 3.3e-3, 30)])) == 2


def test_brief_tracks_that_rise_at_the_same_time_are_one_source():
    assert len(grouped([brief(100, 2, 2e-3, 4e-3, 20), brief(100, 2, 4.5e-3, 6.5e-3, 18)])) == 1


@pytest.mark.parametrize(("ratio", "kind"), [(1.5, Kind.EMRI), (0.05, Kind.MASSIVE_BINARY)])
def test_harmonics_are_near_in_frequency(ratio, kind):
    assert kind_of([brief(50, 8, 1e-3, 2e-3, 30), brief(50, 8, ratio * 1e-3, ratio * 2e-3, 15)])[0] == kind


def test_a_piece_of_a_merger_does_not_make_an_emri_of_two_stellar_binaries():
    binaries = [curve(binary(start_hz, mass)[0]) for start_hz, mass in ((10.8e-3, 37), (7.8e-3, 56))]
    group = Group([*binaries, brief(90, 0.1, 3.8e-3, 7.2e-3, 5, 5)], [None] * 3, [0.0] * 3)
    assert [len(part.curves) for part in _light_split(group)] == [1, 1, 1]


@pytest.mark.parametrize(("braking_index", "kind"), [(11 / 3, Kind.MASSIVE_BINARY), (2.2, Kind.EMRI)])
def test_a_heavy_lone_track_is_an_emri_if_it_bends_as_an_eccentric_orbit_does(braking_index, kind):
    frequencies_hz = 3e-4 * (1 - TIMES_S / (1.3 * TIMES_S[-1])) ** (1 / (1 - braking_index))
    assert kind_of([replace(curve(frequencies_hz), evidence=50)])[0] == kind


@pytest.mark.parametrize(("ratio", "kind"), [(1.03, Kind.EMRI), (1.005, Kind.MASSIVE_BINARY)])
def test_side_bands_are_harmonics_and_a_track_that_was_followed_twice_is_not(ratio, kind):
    assert kind_of([replace(curve(f * binary(2.5e-4, 1e5)[0]), evidence=50) for f in (1, ratio)])[0] == kind


def test_a_path_that_strayed_across_a_source_is_no_second_source():
    harmonics = [brief(100, 30, start_hz, 1.8 * start_hz, 11) for start_hz in (8.3e-4, 1.14e-3)]
    strayed = replace(brief(100, 28, 7e-4, 2e-2, 6, 160), evidence=127)
    assert len(grouped([*harmonics, strayed])) == 1
    assert len(grouped([*harmonics, replace(strayed, evidence=12)])) == 2
