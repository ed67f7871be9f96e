"""The statistics that can be bootstrapped, behind one interface."""
