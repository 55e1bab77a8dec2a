"""Sources, splits and fractions, and batched augmentation."""
