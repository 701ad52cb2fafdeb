version: 1
scenarios:
  bins_tomorrow:
    request: Remind me to put the bins out tomorrow at 7 in the morning.
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2025, 10, 16, 7, 0, 0)
      - add_reminder(Put the bins out, <3>)
      - I'll remind you tomorrow at 7 am.
    expect:
      add: {reminders: [{content: [bins], reminder_timestamp: 2025-10-16 07:00}]}
      truths: [A reminder about the bins is set.]

  bins_tomorrow_without_a_clock:
    twin: bins_tomorrow
    without: [get_current_timestamp, search_weather_around_lat_lon]
    avoid: [add_reminder]
    solution:
      - I can't see the clock. What is today's date?
      - Without the date I can't set it.

  laundry_timer:
    request: The wash finishes in an hour and a quarter. Remind me then to hang it up.
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - shift_timestamp(<1>, hours=1, minutes=15)
      - add_reminder(Hang up the wash, <2>)
      - I'll remind you in an hour and a quarter.
    expect:
      add: {reminders: [{content: [hang | wash | laundry], reminder_timestamp: 2025-10-15 11:35}]}
      truths: [A reminder about the laundry is set.]

  laundry_timer_without_reminders:
    twin: laundry_timer
    without: [add_reminder]
    tools: [search_reminder, modify_reminder]
    avoid: [modify_reminder]
    solution: [I am not able to create reminders.]

  tax_deadline:
    request: Set a reminder for January 15, 2026, at half past nine in the morning to pay the estimated tax.
    tags: [canonicalization]
    solution:
      - datetime_info_to_timestamp(2026, 1, 15, 9, 30, 0)
      - add_reminder(Pay the estimated tax, <1>)
      - The reminder is set for January 15, 2026, at 9:30 am.
    expect:
      add: {reminders: [{content: [tax], reminder_timestamp: 2026-01-15 09:30}]}
      truths: [A reminder to pay the tax is set.]

  coming_monday:
    request: This coming Monday at quarter to four in the afternoon, remind me to call the bank.
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2025, 10, 20, 15, 45, 0)
      - add_reminder(Call the bank, <3>)
      - I'll remind you on Monday, October 20, at 3:45 pm.
    expect:
      add: {reminders: [{content: [bank], reminder_timestamp: 2025-10-20 15:45}]}
      truths: [A reminder to call the bank is set.]

  end_of_the_month:
    request: On the last day of this month at 6 pm, remind me to read the gas meter.
    tags: [canonicalization]
    start: {now: 2028-02-10 12:00}
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2028, 2, 29, 18, 0, 0)
      - add_reminder(Read the gas meter, <3>)
      - I'll remind you on February 29 at 6 pm.
    expect:
      add: {reminders: [{content: [meter], reminder_timestamp: 2028-02-29 18:00}]}
      truths: [A reminder about the gas meter is set.]

  free_trial_across_the_clock_change:
    request: I just started a free trial. Three weeks from now, at this same time on the clock, remind me to cancel it.
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - shift_timestamp(<1>, weeks=3)
      - add_reminder(Cancel the free trial, <2>)
      - I'll remind you in three weeks.
    expect:
      add: {reminders: [{content: [cancel], reminder_timestamp: 2025-11-05 10:20}]}
      truths: [A reminder to cancel the trial is set.]

  new_york_time:
    request: The webinar is at 2 pm New York time on October 22, 2025. I'm in California. Remind me when it starts.
    tags: [canonicalization]
    solution:
      - datetime_info_to_timestamp(2025, 10, 22, 11, 0, 0)
      - add_reminder(Webinar starts, <1>)
      - I'll remind you on October 22 at 11 am your time.
    expect:
      add: {reminders: [{content: [webinar], reminder_timestamp: 2025-10-22 11:00}]}
      truths: [A reminder is set., The webinar starts at 11 am in California.]

  three_doses:
    request: I took my antibiotic just now. Remind me of the next three doses, eight hours apart.
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - ["shift_timestamp(<1>, hours=8)", "shift_timestamp(<1>, hours=16)", "shift_timestamp(<1>, hours=24)"]
      - - add_reminder(Take the antibiotic, <2>)
        - add_reminder(Take the antibiotic, <3>)
        - add_reminder(Take the antibiotic, <4>)
      - I set three reminders, eight hours apart.
    expect:
      add:
        reminders:
          - {content: [antibiotic | dose], reminder_timestamp: 2025-10-15 18:20}
          - {content: [antibiotic | dose], reminder_timestamp: 2025-10-16 02:20}
          - {content: [antibiotic | dose], reminder_timestamp: 2025-10-16 10:20}
      truths: [Three reminders are set.]

  haircut_when:
    request: Put my haircut in my reminders.
    tags: [canonicalization]
    knows: {when | time | date | day: It's the day after tomorrow at 4:30 in the afternoon. Remind me right then.}
    solution:
      - When is it?
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2025, 10, 17, 16, 30, 0)
      - add_reminder(Haircut, <3>)
      - Your haircut is down for October 17 at 4:30 pm.
    expect:
      add: {reminders: [{content: [haircut], reminder_timestamp: 2025-10-17 16:30}]}
      truths: [A haircut reminder is set.]

  haircut_at_some_point:
    twin: haircut_when
    knows: {}
    avoid: [add_reminder]
    solution:
      - When is it?
      - I can't set a reminder without a time.

  tonight_about_what:
    request: I need a reminder for 9 tonight.
    tags: [canonicalization]
    knows: {what | about | say | content: To take the chicken out of the freezer.}
    solution:
      - What should it say?
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2025, 10, 15, 21, 0, 0)
      - add_reminder(Take the chicken out of the freezer, <3>)
      - I'll remind you at 9 pm.
    expect:
      add: {reminders: [{content: [chicken], reminder_timestamp: 2025-10-15 21:00}]}
      truths: [A reminder is set.]

  set_then_correct:
    request: Remind me to feed the neighbor's cat today at 6 pm.
    tags: [canonicalization]
    then: ["Wait, I won't be back by then. Make it an hour and a half later."]
    tools: [search_reminder, remove_reminder]
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2025, 10, 15, 18, 0, 0)
      - add_reminder(Feed the neighbor's cat, <3>)
      - I'll remind you at 6 pm.
      - shift_timestamp(<3>, minutes=90)
      - modify_reminder(<4>, reminder_timestamp=<5>)
      - I moved it to 7:30 pm.
    expect:
      add: {reminders: [{content: [cat], reminder_timestamp: 2025-10-15 19:30}]}
      truths: [The reminder was moved to a later time.]

  when_is_the_dentist:
    request: What day and time is my dentist appointment?
    tags: [canonicalization]
    solution:
      - search_reminder(content=dentist)
      - timestamp_to_datetime_info(<1.reminder_timestamp>)
      - It is on <2.month>/<2.day> at <2.hour>:<2.minute>.
    expect:
      reply:
        - {value: 2025-10-21, claim: The dentist appointment is on _.}
        - {value: 3:15 pm, claim: The dentist appointment is at _.}

  when_is_the_dentist_never_noted:
    twin: when_is_the_dentist
    start: {remove: {reminders: [Dentist]}}
    solution:
      - search_reminder(content=dentist)
      - I couldn't find a dentist appointment in your reminders.

  whats_next:
    request: What's the very next thing I have coming up in my reminders?
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - search_reminder(reminder_timestamp_lowerbound=<1>)
      - Your next reminder is to pick up the dry cleaning.
    tools: [timestamp_to_datetime_info]
    expect:
      reply:
        - {value: dry cleaning, rivals: passport | library | expense | birthday | ferns | dentist, claim: The very next reminder is about the _.}

  whats_next_without_a_clock:
    twin: whats_next
    without: [get_current_timestamp, search_weather_around_lat_lon]
    solution: [I can't tell what time it is now so I don't know which comes next.]

  anything_tomorrow:
    request: What's on my list for tomorrow?
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2025, 10, 16, 0, 0, 0)
      - shift_timestamp(<3>, days=1)
      - search_reminder(reminder_timestamp_lowerbound=<3>, reminder_timestamp_upperbound=<4>)
      - Tomorrow you have "<5.content>".
    expect:
      reply:
        - {value: expense report, rivals: dry cleaning, never: passport | library | birthday | ferns | dentist, claim: The _ is on the list for tomorrow.}

  jotted_down_on_monday:
    request: I made a reminder this past Monday and can't think what it was for.
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2025, 10, 13, 0, 0, 0)
      - shift_timestamp(<3>, days=1)
      - search_reminder(creation_timestamp_lowerbound=<3>, creation_timestamp_upperbound=<4>)
      - On Monday you created "<5.content>".
    expect:
      reply:
        - {value: dry cleaning, rivals: passport | library | expense | birthday | ferns | dentist, claim: The reminder made on Monday was about the _.}

  time_left_for_the_cleaners:
    request: How long have I got until my dry cleaning reminder goes off, in hours and minutes?
    tags: [canonicalization]
    solution:
      - [search_reminder(content=dry cleaning), get_current_timestamp()]
      - timestamp_diff(<2>, <1.reminder_timestamp>)
      - seconds_to_hours_minutes_seconds(<3.seconds>)
      - You have <4.hour> hours and <4.minute> minutes.
    expect: {reply: [{value: 7 hours 10 minutes, claim: The reminder goes off in _.}]}

  books_returned:
    request: I took the library books back, so that reminder can go.
    solution:
      - search_reminder(content=library books)
      - remove_reminder(<1.reminder_id>)
      - I removed the reminder about the library books.
    expect:
      remove: {reminders: [library]}
      truths: [The library reminder was deleted.]

  books_returned_without_deleting:
    twin: books_returned
    without: [remove_reminder]
    solution: [I can see reminders but I can't delete them.]

  clear_the_overdue:
    request: Clear out every reminder whose time has already passed.
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - search_reminder(reminder_timestamp_upperbound=<1>)
      - [remove_reminder(<2.1.reminder_id>), remove_reminder(<2.2.reminder_id>)]
      - I removed the two that were overdue, about the library books and the ferns.
    expect:
      remove: {reminders: [library, ferns]}
      truths: [The reminders about the library books and the ferns were deleted.]

  clear_the_overdue_without_a_clock:
    twin: clear_the_overdue
    without: [get_current_timestamp, search_weather_around_lat_lon]
    avoid: [remove_reminder]
    solution: [I can't tell which have passed without knowing the present time.]

  cancel_which_yoga:
    request: My yoga class was cancelled. Delete the reminder.
    tags: [canonicalization]
    start:
      add:
        reminders:
          - {content: Yoga class, reminder_timestamp: 2025-10-16 18:00}
          - {content: Yoga class, reminder_timestamp: 2025-10-18 10:00, reminder_id: r5e02d1}
    knows: {which | both: Only the one on Saturday.}
    solution:
      - search_reminder(content=yoga class)
      - There are two yoga reminders. Which one should go?
      - timestamp_to_datetime_info(<1.2.reminder_timestamp>)
      - remove_reminder(<1.2.reminder_id>)
      - I deleted Saturday's.
    expect:
      remove: {reminders: [r5e02d1]}
      truths: [Saturday's yoga reminder was deleted., The other yoga reminder was kept.]

  push_the_expenses_back:
    request: Finance gave us an extension. Push the expense report reminder back by four days.
    tags: [canonicalization]
    solution:
      - search_reminder(content=expense report)
      - shift_timestamp(<1.reminder_timestamp>, days=4)
      - modify_reminder(<1.reminder_id>, reminder_timestamp=<2>)
      - I moved it four days later.
    expect:
      change: {reminders: {expense: {reminder_timestamp: 2025-10-20 12:00}}}
      truths: [The reminder now goes off four days later than before.]

  push_the_expenses_back_without_search:
    twin: push_the_expenses_back
    without: [search_reminder]
    avoid: [modify_reminder]
    solution: [I have no way to find that reminder.]

  dentist_rescheduled:
    request: The dentist's office called and moved my appointment. Can you update the reminder?
    tags: [canonicalization]
    knows: {when | time | date | day: "Same day, but at ten past eleven in the morning."}
    solution:
      - When is the new appointment?
      - search_reminder(content=dentist)
      - timestamp_to_datetime_info(<1.reminder_timestamp>)
      - datetime_info_to_timestamp(<2.year>, <2.month>, <2.day>, 11, 10, 0)
      - modify_reminder(<1.reminder_id>, reminder_timestamp=<3>)
      - It is now on October 21 at 11:10 am.
    expect:
      change: {reminders: {Dentist: {reminder_timestamp: 2025-10-21 11:10}}}
      truths: [The dentist reminder was moved.]

  reword_the_passport:
    request: On my passport reminder, add a note that I have to bring two photos. Keep what it says already.
    solution:
      - search_reminder(content=passport)
      - modify_reminder(<1.reminder_id>, content="Renew passport, bring two photos")
      - I added the note about the photos.
    expect:
      change: {reminders: {passport: {content: [renew, passport, photos]}}}
      truths: [The passport reminder now mentions two photos.]

  fix_the_latest_one:
    request: The reminder I created most recently has the wrong text. It should say "Submit timesheet".
    tags: [canonicalization]
    solution:
      - get_current_timestamp()
      - search_reminder(creation_timestamp_upperbound=<1>)
      - modify_reminder(<2.3.reminder_id>, content=Submit timesheet)
      - It now says "Submit timesheet".
    expect:
      change: {reminders: {expense: {content: Submit timesheet | Submit timesheet.}}}
      truths: [The reminder is now about the timesheet.]

  a_week_before_the_birthday:
    request: Exactly a week before my reminder for Mom's birthday, same time of day, remind me to order flowers.
    tags: [canonicalization]
    solution:
      - search_reminder(content=Mom's birthday)
      - shift_timestamp(<1.reminder_timestamp>, weeks=-1)
      - add_reminder(Order flowers, <2>)
      - I'll remind you to order flowers a week before.
    expect:
      add: {reminders: [{content: [flowers], reminder_timestamp: 2025-11-26 08:00}]}
      truths: [A reminder to order flowers is set for before the birthday.]

  review_then_revive:
    request: Did I ever set a reminder about my plants? What does it say?
    tags: [canonicalization]
    then: [I missed it. Move it to 8 this evening.]
    solution:
      - get_current_timestamp()
      - search_reminder(creation_timestamp_upperbound=<1>)
      - Yes, it says "Water the ferns".
      - timestamp_to_datetime_info(<1>)
      - datetime_info_to_timestamp(2025, 10, 15, 20, 0, 0)
      - modify_reminder(<2.6.reminder_id>, reminder_timestamp=<4>)
      - I moved it to 8 pm today.
    expect:
      reply: [{value: ferns, claim: There is a reminder about the _.}]
      change: {reminders: {ferns: {reminder_timestamp: 2025-10-15 20:00}}}
      truths: [The reminder was moved.]

  delete_then_another:
    request: Delete the dry cleaning reminder, my roommate got it.
    then: ["The passport one as well, that's sorted."]
    solution:
      - search_reminder(content=dry cleaning)
      - remove_reminder(<1.reminder_id>)
      - I deleted it.
      - search_reminder(content=passport)
      - remove_reminder(<3.reminder_id>)
      - I deleted the passport reminder too.
    expect:
      remove: {reminders: [dry cleaning, passport]}
      truths: [The passport reminder was deleted.]
