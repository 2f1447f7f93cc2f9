"""Adiabatic inspirals into a Kerr black hole, from tables of solutions to the Teukolsky equation.

Lengths and times are in units of the black hole's mass. An orbit is its spin a, semi-latus rectum p, eccentricity e
and x, the cosine of its greatest latitude, which is negative if the orbit is retrograde.
"""
