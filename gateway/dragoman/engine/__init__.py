"""The task engine. It owns every task, follows its agent whether or not a caller listens, and keeps its log."""
