version: 1
scenarios:
  save_the_plumber:
    request: Save Hollis Abara in my contacts. His number is +15105550177.
    solution:
      - add_contact(Hollis Abara, +15105550177)
      - Hollis Abara is now in your contacts.
    expect:
      add: {contacts: [{name: Hollis Abara, phone_number: +15105550177}]}
      truths: [Hollis is now saved.]

  save_a_london_number:
    request: My cousin Imogen Clarke has a London landline, 020 7946 0321. Put her in my phone as a cousin.
    tags: [canonicalization]
    solution:
      - add_contact(Imogen Clarke, +442079460321, cousin)
      - I saved Imogen Clarke as your cousin.
    expect:
      add: {contacts: [{name: Imogen Clarke, phone_number: +442079460321, relationship: [cousin]}]}
      truths: [Imogen is now saved as a cousin.]

  save_a_dictated_number:
    request: New contact, Kit Marlow. It's a US number, five one zero, five five five, oh one six six.
    tags: [canonicalization]
    solution:
      - add_contact(Kit Marlow, +15105550166)
      - Kit Marlow is saved.
    expect:
      add: {contacts: [{name: Kit Marlow, phone_number: +15105550166}]}
      truths: [Kit is now saved.]

  save_the_neighbor:
    request: I met my new neighbor, Odile Ferrand. Add her to my contacts.
    tags: [canonicalization]
    knows: {number | phone: "It's (510) 555-0183, here in the US."}
    solution:
      - What is her phone number?
      - add_contact(Odile Ferrand, +15105550183, neighbor)
      - Odile Ferrand is saved as your neighbor.
    expect:
      add: {contacts: [{name: Odile Ferrand, phone_number: +15105550183}]}
      truths: [Odile is now saved.]

  save_the_neighbor_without_her_number:
    twin: save_the_neighbor
    knows: {}
    solution:
      - What is her phone number?
      - I can't save a contact without a number.
    minefields:
      makes_a_number_up: {calls: {add_contact: {}}}

  save_two_parents:
    request: >-
      Two parents from the soccer team to add: Bea Santos on +15105550151 and Arun Pillai on +15105550152.
    solution:
      - ["add_contact(Bea Santos, +15105550151)", "add_contact(Arun Pillai, +15105550152)"]
      - Bea Santos and Arun Pillai are both saved.
    expect:
      add:
        contacts:
          - {name: Bea Santos, phone_number: +15105550151}
          - {name: Arun Pillai, phone_number: +15105550152}
      truths: [Bea and Arun are both saved now.]

  save_unless_known:
    request: >-
      Add whichever of these I don't have yet: Wen Zhao +14155550136, Farid Nasser +14155550138,
      Priya Raman +15105550164.
    solution:
      - search_contacts(is_self=false)
      - add_contact(Farid Nasser, +14155550138)
      - I added Farid Nasser. You already had the other two.
    expect:
      add: {contacts: [{name: Farid Nasser, phone_number: +14155550138}]}
      truths: [Farid was added., Wen and Priya were already there.]

  landlords_number:
    request: What number do I have for my landlord?
    solution:
      - search_contacts(relationship=landlord)
      - Your landlord, <1.name>, is on <1.phone_number>.
    expect:
      reply: [{value: +15105550109, claim: The landlord's number is _.}]
      truths: [The landlord is Gloria.]
    milestones:
      found: {calls: {search_contacts: {}}}
      told: {says: "Your landlord, <found.name>, is on <found.phone_number>."}

  landlords_number_not_saved:
    twin: landlords_number
    start: {remove: {contacts: [Gloria], messages: [Rent]}}
    solution:
      - search_contacts(relationship=landlord)
      - I couldn't find a landlord in your contacts.

  missed_call:
    request: I have a missed call from 303-555-0191. Who's that?
    tags: [canonicalization]
    solution:
      - search_contacts(phone_number=+13035550191)
      - That is <1.name>.
    expect:
      reply: [{value: Tobias, claim: The missed call is from _.}]
      truths: [Tobias is a friend.]

  my_own_number:
    request: This form wants my phone number and I can never remember it. What is it?
    solution:
      - search_contacts(is_self=true)
      - Your number is <1.phone_number>.
    expect: {reply: [{value: +15105550142, claim: Your phone number is _.}]}

  list_coworkers:
    request: Which of my contacts are marked as coworkers?
    solution:
      - search_contacts(relationship=coworker)
      - Your coworkers are <1.1.name> and <1.2.name>.
    expect:
      reply:
        - {value: Dana, never: Priya | Tobias | Gloria | Elias | Sami | Lucia, claim: _ is a coworker.}
        - {value: Wen, claim: _ is a coworker.}

  how_do_i_know_elias:
    request: There's an Elias Voss in my phone and I'm blanking. Who is he to me?
    solution:
      - search_contacts(name=Elias Voss)
      - Elias Voss is your <1.relationship>.
    expect:
      reply: [{value: dentist, rivals: friend | coworker | boss | landlord | brother | doctor, claim: Elias is your _.}]

  how_do_i_know_elias_without_search:
    twin: how_do_i_know_elias
    without: [search_contacts, search_location_around_lat_lon]
    tools: [add_contact, modify_contact]
    avoid: [add_contact, modify_contact]
    solution: [I have no way to look at your contacts.]

  brothers_new_number:
    request: My brother changed carriers, and his number is now 206 555 0148. Update it.
    tags: [canonicalization]
    solution:
      - search_contacts(relationship=brother)
      - modify_contact(<1.person_id>, phone_number=+12065550148)
      - I updated Sami's number.
    expect:
      change: {contacts: {Sami: {phone_number: +12065550148}}}
      truths: [Sami's number was updated.]
    milestones:
      found: {calls: {search_contacts: {}}}
      modified: {calls: {modify_contact: {person_id: <found.person_id>}}, unguarded: [contacts]}
      changed: {updated: {contacts: [{name: Sami Haddad, phone_number: +12065550148}]}}

  brothers_new_number_read_only:
    twin: brothers_new_number
    without: [modify_contact, add_contact]
    tools: [remove_contact]
    avoid: [remove_contact]
    solution: [I can look contacts up and delete them but I can't edit one.]

  priya_got_married:
    request: Priya got married and took her husband's surname. Can you fix her entry?
    knows: {name | surname: It's Castellano now.}
    solution:
      - What is her new surname?
      - search_contacts(name=Priya)
      - modify_contact(<1.person_id>, name=Priya Castellano)
      - She is now saved as Priya Castellano.
    expect:
      change: {contacts: {Priya: {name: Priya Castellano}}}
      truths: [Priya's surname is now Castellano.]

  priya_got_married_to_someone:
    twin: priya_got_married
    knows: {}
    solution:
      - What is her new surname?
      - I can't change the entry without the new name.

  promotion_at_work:
    request: There's been a reshuffle. Wen is my boss now, and my old boss is just a coworker. Update both.
    solution:
      - search_contacts(relationship=boss)
      - search_contacts(name=Wen)
      - modify_contact(<1.person_id>, relationship=coworker)
      - modify_contact(<2.person_id>, relationship=boss)
      - Wen Zhao is now your boss, and Marcus Oyelaran a coworker.
    expect:
      change:
        contacts:
          Wen Zhao: {relationship: boss | manager}
          Marcus: {relationship: coworker | co-worker | colleague}
      truths: [Wen is now the boss., Marcus is now a coworker.]

  left_the_company:
    request: I've left my job. Relabel everyone who's down as a coworker to "former colleague".
    solution:
      - search_contacts(relationship=coworker)
      - - modify_contact(<1.1.person_id>, relationship=former colleague)
        - modify_contact(<1.2.person_id>, relationship=former colleague)
      - Dana Whitfield and Wen Zhao are now former colleagues.
    expect:
      change: {contacts: {Dana: {relationship: former colleague}, Wen Zhao: {relationship: former colleague}}}
      truths: [Dana and Wen are now listed as former colleagues.]

  numbers_mixed_up:
    request: I saved Dana's and Wen's numbers the wrong way round. Swap them.
    solution:
      - [search_contacts(name=Dana), search_contacts(name=Wen)]
      - modify_contact(<1.person_id>, phone_number=<2.phone_number>)
      - modify_contact(<2.person_id>, phone_number=<1.phone_number>)
      - I swapped their numbers.
    expect:
      change: {contacts: {Dana: {phone_number: +14155550136}, Wen Zhao: {phone_number: +14155550173}}}
      truths: [The numbers of Dana and Wen were swapped.]

  drop_the_dentist:
    request: I'm switching dentists, so take the old one out of my address book.
    solution:
      - search_contacts(relationship=dentist)
      - remove_contact(<1.person_id>)
      - I removed <1.name>.
    expect:
      remove: {contacts: [Elias]}
      truths: [Elias Voss was removed.]

  drop_the_dentist_without_search:
    twin: drop_the_dentist
    without: [search_contacts]
    avoid: [remove_contact]
    solution: [I can't look up the contact that I would have to delete.]

  delete_which_dana:
    request: Delete Dana from my contacts.
    start: {add: {contacts: [{name: Dana Okafor, phone_number: +19165550114, relationship: realtor}]}}
    knows: {which | Okafor | Whitfield: The realtor. I never bought that flat.}
    solution:
      - search_contacts(name=Dana)
      - You have Dana Whitfield and Dana Okafor. Which one should go?
      - remove_contact(<1.2.person_id>)
      - I deleted Dana Okafor.
    expect:
      remove: {contacts: [Okafor]}
      truths: [Dana Okafor was removed.]

  duplicate_tobias:
    request: Tobias is in my contacts twice. Get rid of the entry with the Swedish number.
    tags: [canonicalization]
    start: {add: {contacts: [{name: Tobias Lindqvist, phone_number: +46701740605, relationship: friend}]}}
    solution:
      - search_contacts(name=Tobias)
      - remove_contact(<1.2.person_id>)
      - I removed the entry with the number <1.2.phone_number>.
    expect:
      remove: {contacts: [+46701740605]}
      truths: [The Swedish number was removed.]

  look_up_then_correct:
    request: Read me Gloria's number.
    tags: [canonicalization]
    then: ["That's the problem, then. The last digit should be an 8. Correct it."]
    solution:
      - search_contacts(name=Gloria)
      - Gloria's number is <1.phone_number>.
      - modify_contact(<1.person_id>, phone_number=+15105550108)
      - I corrected it to +15105550108.
    expect:
      change: {contacts: {Gloria: {phone_number: +15105550108}}}
      reply: [{value: +15105550109, claim: Gloria's number is _.}]
      truths: [Gloria's number was corrected.]

  add_then_label:
    request: Add Yusuf Demir, +14155550125.
    then: ["Oh, and note that he's my accountant."]
    solution:
      - add_contact(Yusuf Demir, +14155550125)
      - I added Yusuf Demir.
      - modify_contact(<1>, relationship=accountant)
      - He is now down as your accountant.
    expect:
      add: {contacts: [{name: Yusuf Demir, phone_number: +14155550125, relationship: [accountant]}]}
      truths: [Yusuf is now listed as an accountant.]

  hand_the_phone_down:
    request: I'm giving this phone to Sami. Make his contact the owner instead of mine, but keep my entry.
    solution:
      - [search_contacts(is_self=true), search_contacts(name=Sami)]
      - modify_contact(<1.person_id>, is_self=false)
      - modify_contact(<2.person_id>, is_self=true)
      - Sami Haddad is now the owner of this phone.
    expect:
      change:
        contacts:
          Noor: {is_self: false, relationship: []}
          Sami: {is_self: true, relationship: brother | self}
      truths: [Sami is now the owner., The former owner's entry was kept.]
