# `python -m benchmarks.sgd` copies this beside the logs and the tables, and sets the paths.
extends: conversations
tools:
  find_restaurants: {function: "services.py:find_restaurants", read_only: true}
  get_weather: {function: "services.py:get_weather", read_only: true}
  find_flight: {function: "services.py:find_flight", read_only: true}
  find_doctor: {function: "services.py:find_doctor", read_only: true}
  find_salon: {function: "services.py:find_salon", read_only: true}
  find_dentist: {function: "services.py:find_dentist", read_only: true}
  find_bus: {function: "services.py:find_bus", read_only: true}
