"""Helpers that several packages need. Internal to skbert.

Import each from its own module. This file imports none of them, because some need scikit-learn and
``import skbert`` must stay quick.
"""
