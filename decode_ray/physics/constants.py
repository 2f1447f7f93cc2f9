"""Physical constants, from lisaconstants."""

import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # it objects to astropy's value of a constant that nothing here uses
    import lisaconstants

C_M_S = lisaconstants.SPEED_OF_LIGHT
SUN_MASS_S = lisaconstants.GM_SUN / C_M_S**3
GPC_S = 1e9 * lisaconstants.PARSEC / C_M_S
OBLIQUITY_DEG = lisaconstants.OBLIQUITY
AU_M = lisaconstants.ASTRONOMICAL_UNIT
