from placement.rules.groups import describe as describe
from placement.rules.groups import group_bonus as group_bonus
from placement.rules.groups import group_mask as group_mask
