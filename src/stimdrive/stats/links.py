"""Groups of things that are linked, directly or through others."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stimdrive.base.arrays import Ints


def linked_groups(members: Ints, shared: Ints, n_members: int) -> Ints:
    """A group for each of `n_members`, such as people, given pairs of a member and what it has, such as an item."""
    size = n_members + shared.max(initial=-1) + 1
    links = coo_array((np.ones(len(members)), (members, n_members + shared)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][:n_members])
