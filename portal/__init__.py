"""The portal: database, rules, queue, web pages and command line."""
