"""The compact model: flow matching over the motion of each loose object."""
