# The world that a scenario starts from. Everyone in it is invented. Today is a Wednesday.
now: 2025-10-15 10:20
zone: America/Los_Angeles
tables:
  settings:
    - {cellular: true, wifi: true, location_service: true, low_battery_mode: false, latitude: 37.8112, longitude: -122.2601}
  contacts:
    - {name: Noor Haddad, phone_number: +15105550142, relationship: self, is_self: true}
    - {name: Dana Whitfield, phone_number: +14155550173, relationship: coworker}
    - {name: Marcus Oyelaran, phone_number: +14155550118, relationship: boss}
    - {name: Lucia Haddad, phone_number: +16195550155, relationship: mother}
    - {name: Sami Haddad, phone_number: +12065550127, relationship: brother}
    - {name: Priya Raman, phone_number: +15105550164, relationship: friend}
    - {name: Tobias Lindqvist, phone_number: +13035550191, relationship: friend}
    - {name: Wen Zhao, phone_number: +14155550136, relationship: coworker}
    - {name: Gloria Pruitt, phone_number: +15105550109, relationship: landlord}
    - {name: Elias Voss, phone_number: +15105550180, relationship: dentist}
  messages:
    - {sender_phone_number: +15105550109, creation_timestamp: 2025-10-06 18:05, content: "Rent goes up to $2,150 starting in December."}
    - {sender_phone_number: +12065550127, creation_timestamp: 2025-10-09 12:40, content: "My flight lands October 24 at 6:45 pm. It's flight 1342."}
    - {recipient_phone_number: +12065550127, creation_timestamp: 2025-10-09 12:52, content: "Great, I'll pick you up."}
    - {sender_phone_number: +16195550155, creation_timestamp: 2025-10-11 09:15, content: "For the bread, use 750 grams of flour and bake at 220 C."}
    - {sender_phone_number: +13035550191, creation_timestamp: 2025-10-12 20:30, content: "You owe me 85 euros for the concert tickets."}
    - {sender_phone_number: +15105550199, creation_timestamp: 2025-10-13 08:10, content: "Hi, this is Ravi Menon from the climbing gym. Save my number!"}
    - {sender_phone_number: +14155550118, creation_timestamp: 2025-10-14 11:00, content: "Budget review moved to Friday at 2 pm, room 412."}
    - {recipient_phone_number: +14155550173, creation_timestamp: 2025-10-14 16:25, content: "Can you send me the slides?"}
    - {sender_phone_number: +14155550173, creation_timestamp: 2025-10-14 17:02, content: "Slides are in the shared folder. The new door code is 7291."}
    - {sender_phone_number: +15105550164, creation_timestamp: 2025-10-15 08:47, content: "Dinner at Juniper Table on Saturday at 7:30 pm?"}
  reminders:
    - {content: Renew passport, creation_timestamp: 2025-10-05 14:00, reminder_timestamp: 2025-11-14 09:00}
    - {content: Return library books, creation_timestamp: 2025-10-01 19:10, reminder_timestamp: 2025-10-10 17:00}
    - {content: Submit expense report, creation_timestamp: 2025-10-14 09:30, reminder_timestamp: 2025-10-16 12:00}
    - {content: Mom's birthday, creation_timestamp: 2025-09-02 21:00, reminder_timestamp: 2025-12-03 08:00}
    - {content: Pick up dry cleaning, creation_timestamp: 2025-10-13 12:15, reminder_timestamp: 2025-10-15 17:30}
    - {content: Water the ferns, creation_timestamp: 2025-10-08 07:45, reminder_timestamp: 2025-10-14 08:00}
    - {content: Dentist appointment, creation_timestamp: 2025-09-22 10:05, reminder_timestamp: 2025-10-21 15:15, latitude: 37.8587, longitude: -122.2531}
