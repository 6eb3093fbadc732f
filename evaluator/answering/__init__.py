"""Puts a task's questions to any image-text model of transformers.

The `any_model` starter ships this folder and two files of `reading/`, so it imports nothing else of ours.
"""
