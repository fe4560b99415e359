"""The signals that are learnt from explicit feedback: ratings, and the labels of plays."""
