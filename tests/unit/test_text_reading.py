"""Each row is `written => spoken`. A row with no arrow must be left as it is."""

import pytest

from stayline.text.speakable import speakable

ROWS = {
    "en": """
Dr. Lee paid $3.50 in 1980. => Dr. Lee paid three dollars and fifty cents in 1980.
$1, $0.01, $.99 or $20.00 => one dollar, one cent, ninety-nine cents or twenty dollars
£1.01 and 5 € => one pound and one penny and five euros
$1,250,000.5 => one million two hundred fifty thousand dollars and fifty cents
$3.599 a gallon => three point five nine nine dollars a gallon
$1.2 million, $5k, €3bn => one point two million dollars, five thousand dollars, three billion euros
-$5 or $-5 => minus five dollars or minus five dollars
$5 dollars, $9 CAD, USD 2 => five dollars, nine Canadian dollars, two US dollars
a $5 fee on a 10 km run => a five dollar fee on a ten kilometer run
$20/month, ~$3/kg => twenty dollars per month, about three dollars per kilogram
$5-$10, between $5-10 => five to ten dollars, between five and ten dollars
$10k–$20k => ten thousand to twenty thousand dollars
12.5% or 5-10% => twelve point five percent or five to ten percent
1 kg, 2.5mg, 6 ft => one kilogram, two point five milligrams, six feet
-5°C at 90 km/h => minus five degrees Celsius at ninety kilometers per hour
the 1st, 22nd, 40th and 112th => the first, twenty-second, fortieth and one hundred twelfth
1,250 of 3000000 => one thousand two hundred fifty of three million
3-5 business days, pages 10-12 => 3 to 5 business days, pages 10 to 12
1990-1995, 100-1000 users => 1990 to 1995, 100 to 1000 users
It fell to -3. => It fell to minus 3.
2024-03-05 => March fifth, twenty twenty-four
25/12/2005 => December twenty-fifth, two thousand five
Jan. 5, 1905 or March 3-7 => January fifth, nineteen oh five or March third to seventh
on 5 May 2030 => on the fifth of May, twenty thirty
3:30 pm, 9:05, 3:00 or 15:00 => three thirty PM, nine oh five, three o'clock or fifteen hundred
Come at 7:00 a.m. => Come at seven a.m.
9am-5:30pm => nine AM to five thirty PM
(415) 555-0132 => four one five, five five five, zero one three two
+44 20 7946 0958 => plus four four, two zero, seven nine four six, zero nine five eight
1-800-555-0199 => one, eight zero zero, five five five, zero one nine nine
4155550132 => four one five, five five five, zero one three two
Call 911. => Call nine one one.
Your code is 4172. => Your code is four one seven two.
the card ending in 4242 => the card ending in four two four two
order 48213, agent 007 => order four eight two one three, agent zero zero seven
Order #4821 is #2. => Order number four eight two one is number 2.
ORD-4821 and 1Z99A1 => ORD, four eight two one and one Z nine nine A one
Press * or #, or dial *67. => Press star or pound, or dial star six seven.
Mail jo.lee_7@my-shop.co.uk. => Mail jo dot lee underscore seven at my dash shop dot co dot uk.
See https://example.com/help/. => See example dot com slash help.
(www.example.org), example.io => (W W W dot example dot org), example dot io
12 N. Main St., Apt. 4 => 12 North Main Street, Apartment 4
It is on 5th Ave. => It is on fifth Avenue.
9 Elm Dr, Austin, TX 78701 => 9 Elm Drive, Austin, TX seven eight seven zero one
20 °C-25 °C => twenty degrees Celsius to twenty-five degrees Celsius
1,000-2,000 people => one thousand to two thousand people
₹2.5 lakh, Rs. 3 Crores => two point five lakh rupees, three crore rupees
$1.5 Million or $1.5 bn => one point five million dollars or one point five billion dollars
₹1,25,000.50 => one lakh twenty-five thousand rupees and fifty paise
₹1 crore 25 lakh => one crore twenty-five lakh rupees
between $1.5 and $2 million => between one point five and two million dollars
$5 to 10 million customers => five dollars to 10 million customers
$500 to $2 million => five hundred dollars to two million dollars
$5 T-shirts, $5 M&Ms => five dollars T-shirts, five dollars M&Ms
The total is 1000001. => The total is one million one.
125-1250 dollars => 125 to 1250 dollars
$5 T shirts, $19.99 M, ₹5,000.00 Cr, a $500 grand prize, $1.5+ million, $1 1/2 million
In May 5 million of 5 m users paid $5 100 times.
$20 - $5 => twenty dollars - five dollars
Try 555-0132 24 hours a day. => Try five five five, zero one three two 24 hours a day.
The sale ends in 120 days, and the phone is 799 dollars.
I have 42 of 2500, and pi is 3.14.
Visit St. Louis with Dr. Lee. Ask Dr. Ng.
03/04/2024, 03-04-2024, 31/02/2024 or 1/2
We won 3-1 in room 4-12, and 7-2=5.
version 1.2.3 at 192.168.100.200
Node.js, report.pdf, COVID-19, 1080p, MP3, 5G, 5m, the 1990s
Order 500 units, or order 12500 units.
In March 5 people left.
a ratio of 1:10, in 2:30:15
¥500 or 1,5 or C#
""",
    "en-US": "03/04/2024 => March fourth, twenty twenty-four",
    "en_GB": "03/04/2024 => April third, twenty twenty-four",
    "es": """
1 €, $21 y 21 £ => un euro, veintiún dólares y veintiuna libras
3,50 € o $3.50 => tres euros con cincuenta céntimos o tres dólares con cincuenta centavos
1.200,01 € => mil doscientos euros con un céntimo
21 000 € => veintiún mil euros
2.000.000 € => dos millones de euros
$1,5 millones, 1M € => uno coma cinco millones de dólares, un millón de euros
1,5 M€, $2 millones 500 mil => uno coma cinco millones de euros, dos millones quinientos mil dólares
$1,5 MM o €1,5B
$500 pesos, 100 €/mes => quinientos pesos, cien euros por mes
1.250 € => 1.250 euros
21 % y 2,75% => veintiuno por ciento y dos coma setenta y cinco por ciento
1 h, 31 km, -1 °C => una hora, treinta y un kilómetros, menos un grado Celsius
21 días, 1 noche, 200 personas => veintiún días, una noche, doscientas personas
1 habitación, 21 dólares, 1 mes => una habitación, veintiún dólares, un mes
entre 3-5 días => entre 3 y 5 días
el 1.er piso, la 3.ª vez, el 21.º => el primer piso, la tercera vez, el vigésimo primero
el 03/04/2024 => el tres de abril de dos mil veinticuatro
a la 1:00 o a las 21:05 => a la una en punto o a las veintiuna y cinco
de 9:30-14:00 h => de nueve y treinta a catorce horas
Llame al 612 345 678. => Llame al seis uno dos, tres cuatro cinco, seis siete ocho.
Su código es 4172. => Su código es cuatro uno siete dos.
ana_p@correo.es => ana guion bajo p arroba correo punto es
C/ Mayor, n.º 5, Avda. del Sol s/n => calle Mayor, número 5, avenida del Sol sin número
Pulse 1 para hablar con 3 personas.
Son 1.250 o 1,250, a 25º y a escala 1:50.
""",
    "es-ES": """
1.250 € o 1,250 kg => mil doscientos cincuenta euros o uno coma dos cinco cero kilos
Pulse #. => Pulse almohadilla.
""",
    "es-MX": "$1,250.50 => mil doscientos cincuenta pesos con cincuenta centavos",
    "es-US": "03/04/2024",
    "de": "Am 3.4.2024 um 15:30 kostet es 3,50 € bei a@b.de.",
    "fr": "**Ça va ?** 50 % => Ça va ? 50 %",
    "est": "$3.50",
}


@pytest.mark.parametrize(
    ("language", "row"),
    [(language, row) for language, rows in ROWS.items() for row in rows.strip().splitlines()],
)
def test_what_the_voice_is_given(language, row):
    written, _, spoken = row.partition(" => ")
    assert speakable(written, language) == (spoken or written)
